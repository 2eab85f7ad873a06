#!/usr/bin/env bash
# Prints the folder of an environment from third_party/env, creating it first if need be.
# The folder is named after the file's hash, so clones share it and an edit makes a new one.
set -euo pipefail

name=${1:?usage: env.sh NAME, which is a file in third_party/env without its ending}
file=$(cd "$(dirname "$0")/.." && pwd)/third_party/env/$name.yml
cache=${APCC_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/apcc}
prefix=$cache/env/$name-$(sha256sum <"$file" | cut -c1-12)

if [[ ! -e $prefix/.complete ]]; then
  mkdir -p "$cache/env"
  exec 9>"$prefix.lock"
  flock 9
fi
if [[ ! -e $prefix/.complete ]]; then
  if ! installer=$(command -v micromamba || command -v mamba || command -v conda); then
    echo "apcc builds with packages from conda-forge, and needs micromamba, mamba or conda on PATH." >&2
    echo "See https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html" >&2
    exit 2
  fi
  echo "Creating the $name environment in $prefix" >&2
  rm -rf "$prefix"
  "$installer" env create --yes --quiet --prefix "$prefix" --file "$file" >&2
  touch "$prefix/.complete"
fi
echo "$prefix"
