#pragma once

#include <array>
#include <cstdint>

// The structures and constants of launches, graph nodes and tensor maps, so that building needs no CUDA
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

struct KernelNode {
  void* function;
  std::array<uint32_t, 3> blocks;
  std::array<uint32_t, 3> threads;
  uint32_t shared_bytes;
  void** arguments;
  std::array<void*, 3> unused;
};

inline constexpr int kConditionalNode = 13, kWhile = 1;

struct ConditionalNode {
  int type = kConditionalNode;
  std::array<int, 3> reserved{};
  uint64_t condition = 0;
  int kind = kWhile;
  unsigned body_count = 1;
  void** bodies = nullptr;
  void* context = nullptr;
  std::array<int64_t, 26> padding{};
};

inline constexpr int kNotInterleaved = 0, kPromote256Bytes = 3, kFillWithZeros = 0;

// For rows of 32, 64 or 128 bytes.
constexpr int tile_swizzle(int64_t row_bytes) {
  return row_bytes == 128 ? 3 : static_cast<int>(row_bytes / 32);
}

// The unsigned integer of 1, 2 or 4 bytes.
constexpr int tile_element_type(int64_t bytes) { return static_cast<int>(bytes / 2); }

}  // namespace dg::gpu::cuda
