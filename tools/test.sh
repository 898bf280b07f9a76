#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/build.sh all
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --timeout 900 "$@"
