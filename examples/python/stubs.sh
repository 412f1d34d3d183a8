#!/usr/bin/env bash
# Generates the package `streamgrid.v1` in DIR, or else beside the examples.
# Usage: stubs.sh [DIR]
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
proto=$(cd "$here/../../proto" && pwd)
out=${1:-$here}
python -m grpc_tools.protoc -I "$proto" --python_out="$out" --pyi_out="$out" \
    --grpc_python_out="$out" "$proto"/streamgrid/v1/*.proto
