#!/usr/bin/env bash
# Installs what is missing, then builds into build/. Arguments name the targets; the default is the product.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

install_system_packages
install_python_packages tools/requirements.txt
install_onnxruntime_headers

# -O1 builds sooner. tools/release.sh and tools/wheel.sh build at -O2.
[[ -f build/build.ninja ]] || cmake -S . -B build -G Ninja -DCMAKE_UNITY_BUILD=ON -DDYNAGRAPH_OPTIMIZE=-O1
cmake --build build --parallel "$(nproc)" --target "${@:-product}"
