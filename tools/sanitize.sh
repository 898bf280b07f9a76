#!/usr/bin/env bash
# Builds the GoogleTest programs with sanitizers, in a folder of their own, and runs them. `address` includes
# UndefinedBehaviorSanitizer. It needs the environment that tools/build.sh makes.
set -euo pipefail
cd "$(dirname "$0")/.."
usage="usage: tools/sanitize.sh address|thread [TEST_PROGRAM...]"
kind=${1:?$usage}
build=build/$kind

case $kind in
  address) checks=address,undefined programs=(base ir onnx passes runtime verify engine api) ;;
  thread) checks=thread programs=(base api) ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
(($# > 1)) && programs=("${@:2}")

cmake -S . -B "$build" -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_COMPILER=clang++ \
  -DCMAKE_CXX_FLAGS="-fsanitize=$checks -fno-sanitize-recover=all -gline-tables-only"
cmake --build "$build" --parallel "$(nproc)" --target "${programs[@]/%/_test}"

# Some tests ask for more memory than there is, and expect an error.
export ASAN_OPTIONS=allocator_may_return_null=1 DYNAGRAPH_CACHE_DIR=$PWD/$build/cache
for program in "${programs[@]}"; do "$build/bin/${program}_test" --gtest_brief=1; done
