#!/bin/bash
# Fuzzes a reader with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer.
# Usage: tools/fuzz.sh model|tensors [SECONDS]. It needs clang, and the environment that tools/build.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."
reader=${1:?usage: tools/fuzz.sh model|tensors [SECONDS]}
build=build/fuzz

checks="-fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS"
cmake -S . -B $build -G Ninja -DCMAKE_CXX_COMPILER=clang++ -DCMAKE_CXX_FLAGS="$checks -gline-tables-only"
cmake --build $build --target "fuzz_$reader" onnx_test_data

corpus=$build/corpus/$reader
if [ ! -d "$corpus" ]; then
  mkdir -p "$corpus"
  node_tests=$(sed -n 's/^DYNAGRAPH_ONNX_PACKAGE:INTERNAL=//p' $build/CMakeCache.txt)/backend/test/data/node
  if [ "$reader" = model ]; then
    seeds=(test/cases $build/test/onnx/data/models "$node_tests" -name '*.onnx')
  else
    seeds=($build/test/onnx/data/files -name '*.np[yz]' -o -name '*.pb')
  fi
  count=0
  find "${seeds[@]}" | while read -r seed; do cp "$seed" "$corpus/$((++count))"; done
fi

# A lower limit on nodes keeps models that only expand to many of them from counting as hangs.
DYNAGRAPH_MAX_NODES=2000 "$build/bin/fuzz_$reader" -max_total_time="${2:-900}" -max_len=4096 -timeout=20 \
  -artifact_prefix="$build/" "$corpus" "${@:3}"
