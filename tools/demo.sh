#!/usr/bin/env bash
# Compiles a small GPT for 4 ranks and trains it. The files stay in build/demo.
set -euo pipefail
cd "$(dirname "$0")/.."

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

apcc=bazel-bin/tools/apcc/apcc
files=build/demo

tools/bazel.sh build //tools/apcc:apcc //examples/tiny_gpt:make_files
mkdir -p $files
show bazel-bin/examples/tiny_gpt/make_files $files
show $apcc compile $files/model.textproto --job examples/tiny_gpt/job.textproto -o $files/model.plan
show $apcc run $files/model.plan --data $files/data.safetensors --steps 40
