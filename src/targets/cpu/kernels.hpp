#pragma once

#include <cstdint>

#include "ir/ops/pointwise.hpp"

// The innermost loops, compiled for several instruction sets. An element's value never depends on where in
// a call it lies.
namespace dg::cpu {

// Computes `count` elements. The result may be one of the operands.
using Kernel = void (*)(void* result, const void* const* operands, int64_t count);

struct Kernels {
  // These give null for what is left to the reference evaluation. `dtype` is that of the last operand.
  Kernel (*pointwise)(Fn fn, DType dtype);
  Kernel (*convert)(DType from, DType to);

  void (*add_bias)(float* sums, const float* bias, int64_t rows, int64_t columns);

  // Adds each column of `x` to its total.
  void (*add_rows)(double* totals, const float* x, int64_t rows, int64_t columns);

  // The two transforms of Winograd's F(2x2, 3x3) for one tile, whose pixels are given row by row. Its 16
  // transformed planes lie `spacing` apart.
  void (*spread_tile)(const float* const* pixels, float* planes, int64_t spacing, int64_t channels);
  void (*collect_tile)(const float* planes, int64_t spacing, float* const* pixels, int64_t channels);
};

// Those for this processor.
const Kernels& kernels();

}  // namespace dg::cpu
