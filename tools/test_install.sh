#!/usr/bin/env bash
# Installs the Python package as a new user would, from a wheel, the checkout and a git URL, and runs each copy
# outside the checkout. It builds the whole library at -O2, so it is not part of tools/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/wheel.sh --quiet

root=$PWD
wheel=$root/$(ls -t dist/dynagraph-*.whl | head -n 1)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

# try_installing PACKAGE [FLAG]: the flag goes to the check.
try_installing() {
  echo "== pip install $1"
  python3 -m venv --clear env
  # A build folder at the same depth as the wheel's shares its compiled objects through ccache.
  env/bin/pip install --quiet --disable-pip-version-check --config-settings=build-dir=build-pip "$1" onnxruntime
  env/bin/python "$root/test/python/installed_copy.py" "${@:2}"
}

try_installing "${wheel}[cuda]" --alone
try_installing "$root"
try_installing "git+file://$root"
