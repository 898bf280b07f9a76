#!/usr/bin/env bash
# Installs the Python package as a new user would, from the checkout, a wheel and a git URL, and runs each copy
# outside the checkout. It builds the whole library for each, so it is not part of tools/test.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh
install_system_packages

root=$PWD
example=$root/examples/retinanet_shapes
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv "$scratch/env"
PATH=$scratch/env/bin:$PATH
cd "$scratch"
# A build folder at the same depth as build/ shares its compiled objects through ccache.
in_tree=--config-settings=build-dir=build-wheel

try_installing() {
  echo "== pip install $1"
  pip install --quiet --force-reinstall "$in_tree" "$1"
  dynagraph-driver run "$example/model.onnx" --data "$example/test_data_set_0" --save-outputs outputs >/dev/null
  dynagraph-driver verify "$example/model.onnx" --data "$example" | tail -n 1
  python - "$example" <<'PYTHON'
import sys, dynagraph, numpy
data = open(f"{sys.argv[1]}/test_data_set_0/input_0.pb", "rb").read()
image = numpy.frombuffer(data[-4 * 3 * 160 * 160 :], "f4").reshape(1, 3, 160, 160)
outputs = dynagraph.InferenceSession(f"{sys.argv[1]}/model.onnx").run(None, {"images": image})
for position, output in enumerate(outputs):
    numpy.testing.assert_array_equal(output, numpy.load(f"outputs/output_{position}.npy"))
print(f"{dynagraph.__file__} finds the same {len(outputs[0])} boxes")
PYTHON
}

pip wheel --quiet --no-deps "$in_tree" --wheel-dir wheels "$root"
try_installing wheels/*.whl
try_installing "$root"
try_installing "git+file://$root"
