#!/usr/bin/env bash
# Checks that docs/ir.md is what the TableGen files give. With `bazel run` and --write, updates it.
set -euo pipefail
prefix=$1 action=${2:-}

generate() { "$prefix/bin/mlir-tblgen" "$1" -I. -I"$prefix/include" "$2" | tail -n +2; }

page() {
  cat <<'TEXT'
# Passes and the IR

Generated from [`passes.td`](../passes/passes.td) and [`ops.td`](../ir/dialect/ops.td) by
`tools/bazel.sh run //tools/reference_page -- --write`. [Architecture](architecture.md) gives the passes'
order, and [Operators](operators.md) what a model may hold. `apcc-opt -apcc-fuse FILE` runs one pass.

## Passes
TEXT
  generate -gen-pass-doc passes/passes.td | sed '/^#### Options/d'
  printf '\n## Ops\n'
  # The syntax already names operands and attributes.
  generate -gen-op-doc ir/dialect/ops.td |
    awk '/^### / { skip = 0; sub(/ \(::.*/, "") } /^#### / { skip = 1 }
         !skip && !/^(Syntax|Traits|Interfaces|Effects):/ { sub(/^operation ::= /, ""); print }'
}

if [[ $action == --write ]]; then
  page | cat -s >"$BUILD_WORKSPACE_DIRECTORY/docs/ir.md"
elif ! page | cat -s | diff docs/ir.md -; then
  echo "Update it with: tools/bazel.sh run //tools/reference_page -- --write" >&2
  exit 1
fi
