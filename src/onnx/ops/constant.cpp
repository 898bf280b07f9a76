#include <cmath>

#include "ir/known_values.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// Operators that make a tensor from attributes and a few numbers.
namespace dg::onnx {
namespace {

Tensor constant_attribute(const Node& node) {
  if (node.has("sparse_value")) return node.tensor("sparse_value");
  if (node.has("value_int")) return Tensor::from_ints(DType::kI64, {}, {node.integer("value_int")});
  if (node.has("value_float")) return Tensor::from_floats(DType::kF32, {}, {node.real("value_float")});
  if (node.has("value_ints")) {
    const Extents values = node.integers("value_ints");
    return Tensor::from_ints(DType::kI64, {std::ssize(values)}, values);
  }
  if (node.has("value_floats")) {
    const std::vector<double> values = node.reals("value_floats");
    return Tensor::from_floats(DType::kF32, {std::ssize(values)}, values);
  }
  expect(!node.has("value_string") && !node.has("value_strings"), "the element type string is not supported");
  return node.tensor("value");
}

Results import_constant(const Node& node) {
  return Datum::tensor(node.builder().constant(constant_attribute(node)),
                       node.narrow_type(node.has("value") ? "value" : "sparse_value"));
}

Results import_constant_of_shape(const Node& node) {
  Builder& builder = node.builder();
  const Value value =
      node.has("value") ? builder.constant(node.tensor("value")) : builder.scalar(DType::kF32, 0);
  return Datum::tensor(
      builder.broadcast(as_scalar(builder, value), as_shape(builder, node.input_dims(0), "a size")),
      node.narrow_type("value"));
}

// Whether few steps may cover a distance that is too large for a size, or even for int64.
bool may_leap(const Expr& limit, const Expr& delta) {
  constexpr double kLongestSmallStep = 1 << 16;
  if (size_of(delta.dtype()) < 8) return false;
  if (const std::optional<double> step = uniform_value(delta)) return std::fabs(*step) > kLongestSmallStep;
  const std::optional<double> end = uniform_value(limit);
  if (end) return std::fabs(*end) >= op::kLargestSize;
  return limit.value().as<op::Sizes>() == nullptr && delta.value().as<op::Sizes>() == nullptr;
}

Dim count_leaps(Builder& builder, const Expr& start, const Expr& limit, const Expr& delta) {
  const Expr falls = delta < 0;
  const Expr low = where(falls, limit, start);
  const Expr high = where(falls, start, limit);
  const Expr distance = high.to(DType::kU64) - low.to(DType::kU64);
  const Expr stride = maximum(where(falls, -delta, delta).to(DType::kU64), 1);
  const Expr count = minimum(where(low < high, (distance - 1) / stride + 1, 0), op::kLargestSize);
  const Dim steps = builder.as_dim(count.to(DType::kI64));
  builder.require(less(steps, op::kLargestSize), "the limit is too far from the start");
  return steps;
}

Dim count_integer_steps(Builder& builder, const Expr& start, const Expr& limit, const Expr& delta) {
  if (may_leap(limit, delta)) return count_leaps(builder, start, limit, delta);
  const Dim distance = builder.as_dim(limit.to(DType::kI64) - start.to(DType::kI64));
  if (!distance.is_constant()) {
    builder.require(both(less(-op::kLargestSize, distance), less(distance, op::kLargestSize)),
                    "the limit is too far from the start");
  }
  const Dim step = builder.as_dim(delta);
  return select(less(step, 0), ceil_div(-distance, max(-step, 1)), ceil_div(distance, max(step, 1)));
}

Dim count_real_steps(Builder& builder, const Expr& start, const Expr& limit, const Expr& delta) {
  return builder.as_dim(
      ((limit - start).to(DType::kF64) / delta.to(DType::kF64)).apply(Fn::kCeil).to(DType::kI64));
}

Results import_range(const Node& node) {
  Builder& builder = node.builder();
  const auto scalar = [&](size_t position) {
    return node.expr(as_scalar(builder, node.input(position))).widened();
  };
  const Expr start = scalar(0);
  const Expr limit = scalar(1);
  const Expr delta = scalar(2);
  builder.require(negated(builder.as_dim(equals(delta, 0))), "the step must not be 0");
  const Dim count =
      (is_float(start.dtype()) ? count_real_steps : count_integer_steps)(builder, start, limit, delta);
  return (iota(builder, max(count, 0)).to(start.dtype()) * delta + start).to(node.input(0).dtype());
}

// For each element of a matrix, its column less its row.
Expr diagonal_numbers(Builder& builder, const Dim& rows, const Dim& columns) {
  return iota(builder, columns) - iota(builder, rows).reshape({rows, 1});
}

Results import_eye_like(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  expect(x.rank() == 2, "its input must be a matrix, not ", x.type());
  const Value diagonal = builder.size(node.integer("k", 0));
  return equals(diagonal_numbers(builder, x.dim(0), x.dim(1)), diagonal).to(node.dtype("dtype", x.dtype()));
}

Results import_trilu(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  expect(x.rank() >= 2, "its input must hold matrices, not ", x.type());
  const Value k = node.has_input(1) ? as_scalar(builder, node.input(1)) : builder.size(0);
  const Expr diagonal = diagonal_numbers(builder, x.dim(x.rank() - 2), x.dim(x.rank() - 1));
  return where(node.flag("upper", true) ? diagonal >= k : diagonal <= k, x, 0);
}

Results import_one_hot(const Node& node) {
  Builder& builder = node.builder();
  const Expr given = node.expr(0).to(DType::kI64);
  const int64_t axis = node.axis("axis", given.rank() + 1, -1);
  const Dim depth = as_shape(builder, {builder.as_dim(node.expr(1).to(DType::kI64))}, "the depth")[0];
  const Value off_and_on = builder.reshape(node.input(2), {2});
  const Expr indices = where(given < 0, given + builder.size(depth), given);
  const Expr is_hot = equals(node.expr(unsqueeze(builder, indices, {axis})),
                             along_axis(builder, iota(builder, depth), axis, given.rank() + 1));
  return where(is_hot, builder.slice(off_and_on, 0, 1, 1), builder.slice(off_and_on, 0, 0, 1));
}

}  // namespace

OperatorTable constant_operators() {
  return {
      {"Constant", import_constant}, {"ConstantOfShape", import_constant_of_shape},
      {"EyeLike", import_eye_like},  {"OneHot", import_one_hot},
      {"Range", import_range},       {"Trilu", import_trilu},
  };
}

}  // namespace dg::onnx
