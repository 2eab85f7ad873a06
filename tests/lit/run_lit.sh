#!/usr/bin/env bash
# Usage: run_lit.sh BUILD_ENV APCC_OPT
set -euo pipefail

PATH=$PWD/$(dirname "$2"):$1/libexec/llvm:$PATH
exec "$1/bin/python" "$1/bin/lit" --verbose tests/lit
