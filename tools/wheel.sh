#!/usr/bin/env bash
# Installs what is missing, then writes to dist/ a wheel that holds every library it needs.
# Arguments go to `pip wheel`.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh

install_system_packages
install_python_packages tools/requirements.txt
install_python_packages tools/wheel-requirements.txt
install_onnxruntime_headers
PATH=$PWD/.venv/bin:$PATH

bare=$(mktemp -d)
trap 'rm -rf "$bare"' EXIT
python -m pip wheel --verbose --disable-pip-version-check --no-deps --no-build-isolation \
  --config-settings=build-dir=build-wheel --wheel-dir "$bare" "$@" .
auditwheel repair --wheel-dir dist "$bare"/*.whl
