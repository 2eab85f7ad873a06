#!/usr/bin/env bash
# Runs the Python that has PyTorch, as in `tools/python.sh -m pytest -k mlp`.
# APCC_PYTHONPATH adds folders of packages. PYTHONPATH is ignored, since it suits another Python.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
reference_env=$("$root/tools/env.sh" reference)
export PYTHONPATH=$root:$root/python${APCC_PYTHONPATH:+:$APCC_PYTHONPATH} PYTHONNOUSERSITE=1
exec "$reference_env/bin/python" "$@"
