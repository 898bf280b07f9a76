#!/usr/bin/env bash
# Builds the GoogleTest programs with sanitizers, in a folder of their own, and runs them. `address` includes
# UndefinedBehaviorSanitizer.
set -euo pipefail
cd "$(dirname "$0")/.."
usage="usage: tools/sanitize.sh address|thread [TEST_PROGRAM...]"
kind=${1:?$usage}
build=build/$kind

case $kind in
  address) programs=(base ir onnx passes runtime verify cpu engine api) ;;
  thread) programs=(base cpu api) ;;
  *) echo "$usage" >&2 && exit 2 ;;
esac
(($# > 1)) && programs=("${@:2}")

source tools/sanitized_build.sh
build_sanitized "$kind" "${programs[@]/%/_test}"

# Some tests ask for more memory than there is, and expect an error.
export ASAN_OPTIONS=allocator_may_return_null=1
# Older releases of LeakSanitizer can crash on the thread-local storage of libraries loaded at run time.
ASAN_OPTIONS+=:intercept_tls_get_addr=0
# ThreadSanitizer cannot see how oneDNN guards its own caches.
export TSAN_OPTIONS=ignore_noninstrumented_modules=1
export DYNAGRAPH_CACHE_DIR=$PWD/$build/cache
for program in "${programs[@]}"; do "$build/bin/${program}_test" --gtest_brief=1; done
