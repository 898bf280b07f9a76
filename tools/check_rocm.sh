#!/usr/bin/env bash
# Fetches newer releases of ROCm's compiler and headers into build/rocm, and checks the kernels with each. It installs
# nothing, and needs apt, micromamba and tools/build.sh's packages. The argument is a pattern for the tests' names.
set -euo pipefail
cd "$(dirname "$0")/.."
source tools/install.sh
rocm=$PWD/build/rocm
filter=--gtest_filter=${1:-*}

# With lists of its own, and as if nothing were installed.
newer_apt() {
  apt-get -qq -o Debug::NoLocking=1 -o Dir::Etc::SourceList="$rocm/apt/sources.list" -o Dir::Etc::SourceParts=- \
    -o Dir::State::Lists="$rocm/apt/lists" -o Dir::State::status=/dev/null -o Dir::Cache="$rocm/apt" "$@"
}

# unpack FOLDER: all that has been downloaded.
unpack() {
  local package
  for package in "$rocm"/apt/archives/*.deb; do
    dpkg-deb --extract "$package" "$rocm/$1"
    rm "$package"
  done
}

fetch_from_debian() {
  local suite
  mkdir -p "$rocm"/apt/{lists,archives}/partial
  for suite in sid experimental; do
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $suite main"
  done >"$rocm/apt/sources.list"
  newer_apt update
  (cd "$rocm/apt/archives" && newer_apt download librocprim-dev/sid)
  unpack rocprim-6
  newer_apt install --yes --download-only --no-install-recommends -t experimental libhiprtc7 libamd-comgr3
  (cd "$rocm/apt/archives" && newer_apt download {librocprim-dev,libamdhip64-dev}/experimental)
  unpack 7
  ln -s usr/lib/x86_64-linux-gnu "$rocm/7/lib"
}

# with_hiprtc MAJOR PROGRAM...
with_hiprtc() {
  local loader=()
  # It needs a newer libc, and so that one's loader.
  [[ $1 != 7 ]] || loader=("$rocm/7/lib/ld-linux-x86-64.so.2" --library-path "$rocm/7/lib:/usr/lib/x86_64-linux-gnu")
  echo "== hipRTC $1: ${*:2}"
  ROCM_PATH=$rocm/$1 DYNAGRAPH_CACHE_DIR=$PWD/build/cache "${loader[@]}" "${@:2}" --gtest_brief=1
}

# build_with ROCPRIM_INCLUDE_FOLDER
build_with() {
  echo "== rocPRIM of $1"
  cmake -B build -DDYNAGRAPH_ROCPRIM="$1" >/dev/null
  cmake --build build --target amd_kernels_test gpu_devices_test dynagraph-driver
}

[[ -f build/build.ninja ]] || tools/build.sh amd_kernels_test
install_hiprtc_6
[[ -e $rocm/6/lib/libhiprtc.so.6 ]] || { echo "micromamba is needed, to fetch hipRTC 6." >&2 && exit 1; }
[[ -e $rocm/7/lib ]] || fetch_from_debian

echo "== HIP's headers of version 7"
g++ -std=c++20 -fsyntax-only -D__HIP_PLATFORM_AMD__ -Isrc -isystem "$rocm/7/usr/include" \
  test/targets/gpu/hip/stand_in/declarations.cpp

own_rocprim=$(sed -n 's/^DYNAGRAPH_ROCPRIM:[A-Z]*=//p' build/CMakeCache.txt)
trap 'build_with "$own_rocprim"' EXIT
build_with "$own_rocprim"
# There is no build/rocm/5, so that is the system's.
for major in 5 6 7; do ALL_KERNELS=1 with_hiprtc $major build/bin/amd_kernels_test "$filter"; done
for architecture in gfx942 gfx1100; do build/bin/dynagraph-driver selftest --sim --arch $architecture; done

for folder in rocprim-6 7; do
  build_with "$rocm/$folder/usr/include"
  with_hiprtc "${folder#*-}" build/bin/amd_kernels_test "$filter"
  with_hiprtc 5 build/bin/gpu_devices_test --gtest_filter='*Block*gfx*:*OfflineCompiler*gfx90a'
done
echo "All checks passed."
