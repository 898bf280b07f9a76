#pragma once

#include <array>

#include "ir/ops/window.hpp"

// Convolutions and matrix products, on floats, i32, i64, u32 and u64. Half types accumulate in f32.
namespace dg {

// What follows the sums, at the precision of the sums: activation(sum + bias + residual), then one rounding.
struct Epilogue {
  enum class Activation : uint8_t { kNone, kRelu, kClip, kLeakyRelu, kSigmoid, kSilu };
  static constexpr std::array<std::string_view, 6> kActivationNames = {"none",       "relu",    "clip",
                                                                       "leaky_relu", "sigmoid", "silu"};
  bool bias = false;  // a further input, of any float type for floats: one value for each of the last axis
  bool residual = false;  // a further input after that, of the result's type and shape
  Activation activation = Activation::kNone;
  double alpha = 0;    // the slope of kLeakyRelu, or the low end of kClip
  double beta = 0;     // the high end of kClip
  bool widen = false;  // half operands give an f32 result

  // `own` followed by the epilogue's fields.
  Fields fields(Fields own);
  // Checks the inputs after the two operands, and gives the result's type.
  TensorType infer(InferContext& context, const Shape& shape) const;
};

}  // namespace dg

namespace dg::op {

// (x [batch, spatial..., channels], weights [filters, taps..., channels / groups]) -> [batch, ..., filters].
// If transposed, the window is read the other way: input position i adds to i * stride + t * dilation - pad.
struct Conv {
  static constexpr std::string_view kName = "conv";
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Epilogue epilogue;

  Fields fields() {
    return epilogue.fields(window.fields({{"groups", &groups}, {"transposed", &transposed}}));
  }
  Types infer(InferContext& context) const;
  void evaluate(EvalContext& context) const;
};

// (a [batch..., m, k], b [batch..., k, n]) -> [batch..., m, n]. A `b` of rank 2 serves the whole batch.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  bool transposed_b = false;  // b is [..., n, k]
  Epilogue epilogue;

  Fields fields() { return epilogue.fields({{"transposed_b", &transposed_b}}); }
  Types infer(InferContext& context) const;
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
