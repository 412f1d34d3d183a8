#!/usr/bin/env bash
# Installs the package as a user would, lints it, and tests it against real servers.
# Needs a `python` with the packages in tests/requirements.txt.
# Usage: python/check.sh PATH_TO_STREAMGRID
set -euo pipefail

STREAMGRID=$(realpath "${1:?usage: $0 PATH_TO_STREAMGRID}")
export STREAMGRID
cd "$(dirname "$0")"
installed=$(mktemp -d)
trap 'rm -rf "$installed"' EXIT

python -m pip install --quiet --disable-pip-version-check --no-deps --target "$installed" .
python -m ruff format --config pyproject.toml --check . ../examples/sensors
python -m ruff check --config pyproject.toml . ../examples/sensors
python -m mypy src tests ../examples/sensors
PYTHONPATH=$installed python -m pytest --quiet tests
