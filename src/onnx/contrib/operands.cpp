#include "onnx/contrib/operands.hpp"

#include "ir/ops/indexing.hpp"

namespace dg::onnx {
namespace {

Expr required(const Node& node, Slot slot) {
  expect(node.has_input(slot.position), "the input '", slot.name, "' is missing");
  return node.expr(slot.position);
}

}  // namespace

Expr ranked(const Node& node, Slot slot, int64_t rank) {
  const Expr x = required(node, slot);
  expect(x.rank() == rank, "the input '", slot.name, "' must have rank ", rank, ", but is ",
         x.value().type());
  return x;
}

Expr shaped(const Node& node, Slot slot, const Shape& shape) {
  const Expr x = ranked(node, slot, std::ssize(shape));
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    node.builder().require(
        equal(x.dim(axis), shape[axis]),
        cat("the input '", slot.name, "' has size {} on axis ", axis, ", but {} is needed"),
        {x.dim(axis), shape[axis]});
  }
  return x.reshape(shape);
}

Expr counted_input(const Node& node, Slot slot, const Shape& shape) {
  const Expr x = required(node, slot);
  node.builder().require(equal(x.value().count(), element_count(shape)),
                         cat("the input '", slot.name, "' has {} values, but {} are needed"),
                         {x.value().count(), element_count(shape)});
  return x.reshape(shape);
}

Value optionally_shaped(const Node& node, Slot slot, const Shape& shape) {
  return node.has_input(slot.position) ? shaped(node, slot, shape).value() : Value();
}

Expr whole_numbers(const Node& node, Slot slot, const Shape& shape) {
  const Expr x = shaped(node, slot, shape);
  expect(is_integer(x.dtype()), "the input '", slot.name, "' must hold integers, but is ", x.dtype());
  return x.to(DType::kI64);
}

Expr rows_of(const Node& node, Slot slot) {
  const Expr x = required(node, slot);
  expect(x.rank() > 0, "the input '", slot.name, "' must not be a scalar");
  return x;
}

Expr plus_bias(const Node& node, const Expr& x, Slot slot) {
  if (!node.has_input(slot.position)) return x.widened();
  return x.widened() + shaped(node, slot, {x.shape().back()}).widened();
}

int64_t positive(const Node& node, std::string_view name, std::optional<int64_t> otherwise) {
  const int64_t value = node.integer(name, otherwise);
  expect(value > 0, "the attribute '", name, "' is ", value, ", but must be positive");
  expect(value <= highest_integer(DType::kI32), "the attribute '", name, "' is ", value,
         ", which is too large");
  return value;
}

void refuse_input(const Node& node, Slot slot) {
  expect(!node.has_input(slot.position), "the input '", slot.name, "' is not supported");
}

void refuse_unless(const Node& node, std::string_view name, int64_t handled) {
  const int64_t value = node.integer(name, handled);
  expect(value == handled, "the attribute '", name, "' is ", value, ", but only ", handled, " is supported");
}

void require_all(const Expr& conditions, std::string message) {
  Builder& builder = conditions.builder();
  const Expr faults =
      (!conditions).to(DType::kI32).reshape({conditions.value().count()}).reduce(Reduction::kSum, {0});
  builder.require(equal(builder.as_dim(faults), 0), std::move(message));
}

Expr gathered(const Expr& x, Value indices, int64_t axis, int64_t batch) {
  return {x.builder(), x.builder().add(op::Gather{.axis = axis, .batch = batch}, {x, indices})};
}

Expr summed(const Expr& x, int64_t axis) {
  return {x.builder(), squeeze(x.builder(), x.reduce(Reduction::kSum, {axis}), {axis})};
}

Expr extended(const Expr& x, int64_t axis, const Dim& count, double fill) {
  if (count == 0) return x;
  Builder& builder = x.builder();
  return {builder,
          builder.concat({x, builder.filled({x.dtype(), with_size(x.shape(), axis, count)}, fill)}, axis)};
}

}  // namespace dg::onnx
