#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "base/dtype.hpp"

// The part of cuBLASLt's interface that is used here, so that building needs no CUDA toolkit.
namespace dg::gpu::cublaslt {

inline constexpr int kCompute32F = 68, kCompute32FAsTf32 = 77;
inline constexpr int kTransposeA = 3, kEpilogue = 7, kBiasPointer = 8;  // attributes of a product
inline constexpr int kBatchCount = 5, kBatchStride = 6;                 // of a layout
inline constexpr int kMostWorkspace = 1, kReductionSchemes = 3;         // of a preference
inline constexpr int32_t kTransposed = 1;
inline constexpr uint32_t kNoEpilogue = 1, kWithRelu = 2, kWithBias = 4, kReduceInComputeType = 2;

constexpr int data_type(DType dtype) { return dtype == DType::kF32 ? 0 : dtype == DType::kF16 ? 2 : 14; }

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

}  // namespace dg::gpu::cublaslt
