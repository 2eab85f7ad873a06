#!/usr/bin/env bash
# Writes dist/gpu-bundle: `run`, and a payload with apcc, its GPU tests, models and benchmarks.
set -euo pipefail
cd "$(dirname "$0")/../.."

most_mib=48
programs=(
  tools/apcc/apcc
  tools/gpu_bundle/{compare_run,describe_gpu}
  benchmarks/gpu/kernel_benchmark
  tests/cuda/{attention,fused,indexing,matmul,nccl,window}_test
)

targets=()
for program in "${programs[@]}"; do targets+=("//${program%/*}:${program##*/}"); done
tools/bazel.sh build "${targets[@]}"

mkdir -p dist
unfinished=$(mktemp -d dist/unfinished.XXXXXX)
trap 'rm -rf "$unfinished"' EXIT
payload=$unfinished/payload bundle=$unfinished/gpu-bundle

# The tests open the doubles only at run time, so they do not come along.
tools/package/run.sh programs "$payload" "${programs[@]/#/bazel-bin/}"
tools/python.sh -m tools.gpu_bundle.export "$payload"
install -D -m 644 -t "$payload/python/benchmarks/gpu" benchmarks/gpu/*.py
cp tools/gpu_bundle/{parts,schedule}.sh "$payload"
echo "$("$payload/bin/apcc" --version | head -n 1), from $(git describe --always --dirty)" >"$payload/version"

install -D tools/gpu_bundle/run.sh "$bundle/run"
tar -czf "$bundle/payload.tar.gz" -C "$payload" --mode=u+rw .
bytes=$(du --summarize --bytes "$bundle" | cut -f 1)
if ((bytes >= most_mib << 20)); then
  echo "The bundle has $((bytes >> 20)) MiB, and must stay under $most_mib." >&2
  exit 1
fi
rm -rf dist/gpu-bundle
mv "$bundle" dist
echo "Wrote dist/gpu-bundle, $((bytes >> 20)) MiB. Copy it to a machine with a GPU, and start its \`run\`."
