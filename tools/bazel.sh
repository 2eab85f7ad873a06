#!/usr/bin/env bash
# Runs the pinned Bazel on the pinned toolchain, as in `tools/bazel.sh test //ir/...`.
set -euo pipefail

tools=$(cd "$(dirname "$0")" && pwd)
bazel_env=$("$tools/env.sh" bazel)
APCC_BUILD_ENV=$("$tools/env.sh" build)
APCC_MPI_ENV=$("$tools/env.sh" mpi)
APCC_PACKAGE_ENV=$("$tools/env.sh" package)
export APCC_BUILD_ENV APCC_MPI_ENV APCC_PACKAGE_ENV JAVA_HOME=$bazel_env/lib/jvm

cache=${bazel_env%/env/*}
rc=$cache/bazelrc
[[ -e $rc ]] || echo "build --disk_cache='$cache/actions'" >"$rc"
exec "$bazel_env/bin/bazel" --bazelrc="$rc" "$@"
