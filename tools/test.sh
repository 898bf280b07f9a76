#!/usr/bin/env bash
# Installs what is missing, builds everything, and runs the tests. Arguments go to ctest.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh
tools/build.sh all
install_exporter
install_hiprtc_6
ctest --test-dir build --parallel "$(nproc)" --output-on-failure --timeout 900 "$@"
