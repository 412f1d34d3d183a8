#!/usr/bin/env bash
# Checks the examples with ruff and mypy.
set -euo pipefail

cd "$(dirname "$0")"
./stubs.sh
python -m ruff format --check .
python -m ruff check .
python -m mypy agent.py consumer.py
