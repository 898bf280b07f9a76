#pragma once

#include "onnx/expr.hpp"

namespace dg::onnx {

// Scales and zero points of which each serves a block of indices of one axis.
struct Blocks {
  // The scale or the zero point for each element of `x`.
  Value spread(const Expr& x, Value parameter) const;
  // Constants give a constant, or a `dequantize` of packed ones.
  Expr dequantize(const Expr& codes, DType dtype) const;

  Value scale;  // of the rank of the codes, or one for all with rank 0
  Value zero;   // likewise, or null
  int64_t axis = 0;
  int64_t size = 0;  // 0 if there are no blocks, and the two broadcast as they are
};

}  // namespace dg::onnx
