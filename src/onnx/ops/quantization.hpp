#pragma once

#include "onnx/node.hpp"

// A zero point may be null in all of these.
namespace dg::onnx {

// Rounds, adds the zero point, and saturates.
Expr to_steps(const Expr& steps, Value zero, DType dtype);
Expr centered(const Expr& x, Value zero, DType dtype = DType::kI32);
// It is f32.
Expr dequantized(const Expr& x, const Expr& scale, Value zero);
// The input at `position`, which is a scale or zero point for the whole tensor, or for each index of one
// axis. Null if it is left out.
Value quantization_parameter(const Node& node, size_t position, int64_t axis = 0, int64_t rank = 1);

struct DynamicQuantization {
  Expr values;
  Expr scale;
  Expr zero;
};

// To u8, over the range of the elements and 0.
DynamicQuantization quantize_by_range(const Expr& x);

}  // namespace dg::onnx
