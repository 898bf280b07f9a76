#!/usr/bin/env bash
# Builds dynagraph, finds the shapes in a picture, and checks the detector against onnxruntime's outputs.
set -euo pipefail
cd "$(dirname "$0")/.."
tools/build.sh

example=examples/retinanet_shapes
build/bin/detect $example/model.onnx $example/scene.png build/detections.png
echo "The boxes are drawn in build/detections.png"
build/bin/dynagraph-driver verify $example/model.onnx --data $example
