#pragma once

#include "ir/ops/window.hpp"

// Convolutions and matrix products, on floats, i8, i32, i64, u32 and u64.
namespace dg {

// The type in which products are summed. For operands of 8 bits it is also that of the result.
inline DType sum_type(DType dtype) {
  return dtype == DType::kI8 ? DType::kI32 : is_half(dtype) || dtype == DType::kF8 ? DType::kF32 : dtype;
}

// What all kinds have. Any further work on the sums is the epilogue of a fusion.
struct Sums {
  bool bias = false;   // a third input, of any float type for floats: one value for each of the last axis
  bool widen = false;  // half operands give an f32 result
  bool exact = false;  // it is no layer of a network, so mixed precision must not round its operands

  // `own` followed by these fields.
  Fields fields(Fields own);
  // Checks the inputs' types, and gives the result's. `more_inputs` follow the operands and the bias.
  TensorType infer(InferContext& context, const Shape& shape, size_t more_inputs = 0) const;
  Traits traits() const;
};

// Null unless it is a `conv`, a `matmul` or a `grouped_matmul`.
const Sums* sums_of(const Op& op);

}  // namespace dg

namespace dg::op {

// (x [batch, spatial..., channels], weights [filters, taps..., channels / groups]) -> [batch, ..., filters].
// If transposed, the window is read the other way: input position i adds to i * stride + t * dilation - pad.
struct Conv {
  static constexpr std::string_view kName = "conv";
  static constexpr Form kForm = Form::kContraction;
  Window window;
  int64_t groups = 1;
  bool transposed = false;
  Sums sums;
  int64_t fill = 0;  // what a tap reads where there is no pixel; only for i8, as its zero point

  Fields fields() {
    return sums.fields(window.fields({{"groups", &groups}, {"transposed", &transposed}, {"fill", &fill}}));
  }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// (a [batch..., m, k], b [batch..., k, n]) -> [batch..., m, n]. A `b` of rank 2 serves the whole batch.
struct MatMul {
  static constexpr std::string_view kName = "matmul";
  static constexpr Form kForm = Form::kContraction;
  bool transposed_b = false;  // b is [..., n, k]
  Sums sums;

  Fields fields() { return sums.fields({{"transposed_b", &transposed_b}}); }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// (a [m, k], b [groups, n, k], ends i64[groups]) -> [m, n]. Each matrix of `b` serves one run of rows, from
// the end of the run before to its own. An end outside those limits counts as the nearer one, and the last as
// m. It takes no bias, and the number of groups is a constant.
struct GroupedMatMul {
  static constexpr std::string_view kName = "grouped_matmul";
  static constexpr Form kForm = Form::kContraction;
  Sums sums;

  Fields fields() { return sums.fields({}); }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
