#pragma once

#include <array>
#include <cstdint>

// The structures and constants of cuLaunchKernelEx and cuTensorMapEncodeTiled, so that building needs no CUDA
// toolkit.
namespace dg::gpu::cuda {

inline constexpr int kProgrammaticStreamSerialization = 6;

struct LaunchAttribute {
  int id;
  alignas(8) std::array<int, 16> value;
};

struct LaunchConfig {
  std::array<uint32_t, 3> blocks;
  std::array<uint32_t, 3> threads;
  uint32_t shared_bytes;
  void* stream;
  const LaunchAttribute* attributes;
  uint32_t attribute_count;
};

inline constexpr int kNotInterleaved = 0, kSwizzle128Bytes = 3, kPromote256Bytes = 3, kFillWithZeros = 0;

// The unsigned integer of 1, 2 or 4 bytes.
constexpr int tile_element_type(int64_t bytes) { return static_cast<int>(bytes / 2); }

}  // namespace dg::gpu::cuda
