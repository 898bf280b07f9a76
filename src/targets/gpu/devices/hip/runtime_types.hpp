#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// What the device declares in place of HIP's headers. A test holds it against those of ROCm 5 and 7.
namespace dg::gpu::hip {

// As hipRuntimeGetVersion gives it.
constexpr int kMajorStep = 10'000'000, kMinorStep = 100'000;
constexpr int release(int major, int minor) { return (major * kMajorStep) + (minor * kMinorStep); }

// ROCm 5 numbers the types of memory from the host's. Later versions put ordinary memory before that.
constexpr int host_memory_type(int version) { return version < release(6, 0) ? 0 : 1; }

constexpr int kInferDirection = 4;
constexpr unsigned kPortableMappedAndCoherent = 0x40000003;

// ROCm 5's hipDeviceProp_t. Later versions have another, and keep this one for the call without a suffix.
struct Properties {
  std::array<char, 256> name;
  size_t memory_bytes;
  std::array<char, 72> unused_limits;
  int compute_units;
  std::array<char, 56> unused_features;
  std::array<char, 256> architecture;
  std::array<char, 1024> unused_rest;
};

struct PointerAttributes {
  int type;
  std::array<uint64_t, 16> unused_rest;
};

}  // namespace dg::gpu::hip
