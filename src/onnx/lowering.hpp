#pragma once

#include <vector>

#include "onnx/node.hpp"

// Steps that the importers of several families share. Axes count from the front unless a function says
// otherwise.
namespace dg::onnx {

// An axis that may count from the end, counted from the front. Both throw ModelError if one is out of range,
// and the second if one repeats.
int64_t normalize_axis(int64_t axis, int64_t rank);
Extents normalize_axes(const Extents& axes, int64_t rank);
// first, first + 1, ..., last - 1.
Extents axis_range(int64_t first, int64_t last);

// Throws ModelError unless that input has the element type of input 0.
void expect_type_of_first(const Node& node, size_t position);
// f32 if it holds every value of the type, and otherwise f64.
DType real_type_for(DType dtype);

// `axes` are positions in the result, and in `x`.
Value unsqueeze(Builder& builder, Value x, const Extents& axes);
Value squeeze(Builder& builder, Value x, const Extents& axes);
Value move_axis(Builder& builder, Value x, int64_t from, int64_t to);
// A vector as a tensor of that rank that is 1 on every other axis.
Value along_axis(Builder& builder, Value vector, int64_t axis, int64_t rank);
Expr with_trailing_axes(const Expr& x, int64_t count);
Values followed_by(Values front, const Values& back);
// The tensors, which have one shape, along a new axis.
Value stack(Builder& builder, const Values& parts, int64_t axis);
// The one element of `x`, with rank 0.
Value as_scalar(Builder& builder, Value x);
// `shape` with `size` in place of that of one axis.
Shape with_size(Shape shape, int64_t axis, const Dim& size);
// Numbers from the model as sizes: a negative one fails a check. `what` names one in its message.
Shape as_shape(Builder& builder, const std::vector<Dim>& sizes, std::string_view what);

// The i64 vector 0, 1, ..., count - 1.
Expr iota(Builder& builder, const Dim& count);
// A size as a tensor of rank 0.
Expr size_as(Builder& builder, const Dim& size, DType dtype = DType::kI64);
// total / parts, which must be whole. The nouns are for the message: "6 channels ... into 4 groups".
Dim split_evenly(Builder& builder, const Dim& total, const Dim& parts, std::string_view total_noun,
                 std::string_view parts_noun);

// Adds elements equal to the scalar `fill` at both ends of an axis. A negative number removes elements.
Value pad_axis(Builder& builder, Value x, int64_t axis, const Dim& before, const Dim& after, Value fill);
// GatherElements: the result has the shape of `indices`.
Value gather_elements(Builder& builder, Value data, Value indices, int64_t axis);
// Consecutive parts of those sizes, which must add up to the axis.
Values split(Builder& builder, Value x, int64_t axis, const std::vector<Dim>& sizes);
// The reduced axes stay. Half types give f32. Integers give their exact mean, truncated.
Expr mean(Builder& builder, Value x, const Extents& axes);

}  // namespace dg::onnx
