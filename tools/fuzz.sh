#!/usr/bin/env bash
# Fuzzes a reader with libFuzzer, under AddressSanitizer and UndefinedBehaviorSanitizer. Further arguments go
# to libFuzzer.
set -euo pipefail
cd "$(dirname "$0")/.."
reader=${1:?usage: tools/fuzz.sh model|tensors|ir_text|saved_program [SECONDS]}
build=build/address
corpus=$build/corpus/$reader

source tools/sanitized_build.sh
build_sanitized address "fuzz_$reader" onnx_test_data

count=0
copy_seeds() {
  find "$@" -size -32 | while read -r seed; do cp "$seed" "$corpus/$((++count))"; done
}

if [ ! -d "$corpus" ]; then
  mkdir -p "$corpus"
  package=$(sed -n 's/^DYNAGRAPH_ONNX_PACKAGE:INTERNAL=//p' $build/CMakeCache.txt)
  case $reader in
    model) copy_seeds test/cases $build/test/onnx/data/models "$package/backend/test/data/node" -name '*.onnx' ;;
    tensors) copy_seeds $build/test/onnx/data/files \( -name '*.np[yz]' -o -name '*.pb' \) ;;
    saved_program) copy_seeds test/driver/formats -name '*.dgp' ;;
    ir_text) # the graphs that the tests hold in raw strings
      cat test/{ir,passes,runtime}/*.cpp | grep -Pzo '(?s)(?<=R"\()\s*graph.*?(?=\)")' |
        while read -r -d '' graph; do echo "$graph" >"$corpus/$((++count))"; done ;;
  esac
fi

# A lower limit on nodes keeps models that only expand to many of them from counting as hangs.
# With this many counters the entropic schedule takes most of the time, and so does a search for leaks after each
# input; leaks are still reported at the end.
DYNAGRAPH_MAX_NODES=2000 "$build/bin/fuzz_$reader" -max_total_time="${2:-900}" -max_len=16384 -timeout=20 \
  -entropic=0 -detect_leaks=0 -print_funcs=0 -artifact_prefix="$build/" "$corpus" "${@:3}"
