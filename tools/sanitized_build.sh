# Sourced from the repository's root. It needs clang with its sanitizers, and the environment that
# tools/build.sh makes.

# build_sanitized address|thread TARGET...: into build/address or build/thread. The first includes
# UndefinedBehaviorSanitizer and libFuzzer's counters, so that the tests and the fuzzers share one build.
build_sanitized() {
  local checks=$1
  [[ $1 == address ]] && checks=address,undefined,fuzzer-no-link
  if ! command -v clang++ >/dev/null; then
    echo "This needs clang; on Debian, install clang, libclang-rt-dev and libomp-dev." >&2
    return 2
  fi
  cmake -S . -B "build/$1" -G Ninja -DCMAKE_UNITY_BUILD=ON -DCMAKE_CXX_COMPILER=clang++ -DDYNAGRAPH_OPTIMIZE=-O1 \
    -DCMAKE_CXX_FLAGS="-fsanitize=$checks -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS -gline-tables-only"
  cmake --build "build/$1" --parallel "$(nproc)" --target "${@:2}"
}
