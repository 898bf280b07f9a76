#pragma once

#include <array>
#include <cstdint>

#include "ir/ops/pointwise.hpp"

// The innermost loops, compiled for several instruction sets. An element's value never depends on where in
// a call it lies.
namespace dg::cpu {

// Computes `count` elements. The result may be one of the operands.
using Kernel = void (*)(void* result, const void* const* operands, int64_t count);

inline void combine(Kernel kernel, void* result, const void* a, const void* b, int64_t count) {
  kernel(result, std::array{a, b}.data(), count);
}

// The same for a second operand that has one value for each row. Rows have `length` elements, but only `lead`
// are left of the first.
using RowKernel = void (*)(float* result, const float* x, const float* values, int64_t count, int64_t lead,
                           int64_t length);

struct Kernels {
  // These give null for what is left to the reference evaluation. `dtype` is that of the last operand.
  Kernel (*pointwise)(Fn fn, DType dtype);
  Kernel (*convert)(DType from, DType to);
  // Of f32, with the bits that `pointwise` gives. Null for most functions.
  RowKernel (*by_rows)(Fn fn);

  // To so many rows of f32 or i32 from `first` on.
  void (*add_bias)(const Tensor& sums, const Tensor& bias, int64_t first, int64_t rows);

  // The two transforms of Winograd's F(2x2, 3x3) for one tile, whose pixels are given row by row. Its 16
  // transformed planes lie `spacing` apart.
  void (*spread_tile)(const float* const* pixels, float* planes, int64_t spacing, int64_t channels);
  void (*collect_tile)(const float* planes, int64_t spacing, float* const* pixels, int64_t channels);
};

// Those for this processor.
const Kernels& kernels();

}  // namespace dg::cpu
