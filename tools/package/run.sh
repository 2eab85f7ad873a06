#!/usr/bin/env bash
# Runs tools.package in its own environment, from the checkout's root.
set -euo pipefail
cd "$(dirname "$0")/../.."
exec "$(tools/env.sh package)/bin/python" -E -s -m tools.package "$@"
