#!/usr/bin/env bash
# Installs what is missing, builds into build-release/, and installs the driver, the libraries and their headers.
set -euo pipefail
prefix=$(realpath --canonicalize-missing "${1:?usage: tools/release.sh PREFIX}")
cd "$(dirname "$0")/.."
source tools/install.sh

install_system_packages
install_python_packages tools/requirements.txt
install_onnxruntime_headers

cmake -S . -B build-release -G Ninja -DCMAKE_UNITY_BUILD=ON -DDYNAGRAPH_TESTS=OFF
cmake --build build-release --parallel "$(nproc)" --target product
cmake --install build-release --prefix "$prefix"
