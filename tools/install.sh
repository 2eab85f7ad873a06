#!/usr/bin/env bash
# Copies programs to PREFIX/bin, and the build environment's libraries that they load to
# PREFIX/lib. The tree can be moved, and needs nothing from its host but glibc.
set -euo pipefail

if [[ $# -lt 2 || -z $1 ]]; then
  echo "Say where to install, as in: make install PREFIX=/opt/apcc" >&2
  exit 2
fi
prefix=$1
shift
build_env=$("$(dirname "$0")/env.sh" build)

# Renames into place, so that a running program keeps its old file.
install_elf() {
  local source=$1 destination=$2 rpath=$3
  "$build_env/bin/llvm-strip" --strip-debug -o "$destination.new" "$source"
  chmod 755 "$destination.new"
  # Unlike RUNPATH, RPATH outranks LD_LIBRARY_PATH, which may hold another Abseil or libstdc++.
  "$build_env/bin/patchelf" --force-rpath --set-rpath "$rpath" "$destination.new"
  mv -f "$destination.new" "$destination"
}

mkdir -p "$prefix/bin" "$prefix/lib"
libraries=$(env -u LD_LIBRARY_PATH ldd "$@" | sed -n 's/^\t\(.*\) => \(.*\) (0x.*/\1 \2/p' | sort -u)
while read -r name path; do
  if [[ $path -ef $build_env/lib/$name ]]; then
    install_elf "$path" "$prefix/lib/$name" "\$ORIGIN"
  fi
done <<<"$libraries"
for program in "$@"; do
  install_elf "$program" "$prefix/bin/${program##*/}" "\$ORIGIN/../lib"
  echo "Installed $prefix/bin/${program##*/}"
done
