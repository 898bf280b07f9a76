#pragma once

#include <string_view>

#include "onnx/lowering.hpp"

// The inputs and attributes of other tools' operators, checked and named in messages as their makers name
// them.
namespace dg::onnx {

struct Slot {
  size_t position;
  std::string_view name;
};

Expr ranked(const Node& node, Slot slot, int64_t rank);
Expr shaped(const Node& node, Slot slot, const Shape& shape);
// It may have any shape with as many elements.
Expr counted_input(const Node& node, Slot slot, const Shape& shape);
// Null if it is left out.
Value optionally_shaped(const Node& node, Slot slot, const Shape& shape);
// As i64.
Expr whole_numbers(const Node& node, Slot slot, const Shape& shape);
// An input with at least one axis, of any sizes.
Expr rows_of(const Node& node, Slot slot);
// `x`, widened, plus that input if it is given: one value for each of the last axis.
Expr plus_bias(const Node& node, const Expr& x, Slot slot);

int64_t positive(const Node& node, std::string_view name, std::optional<int64_t> otherwise = std::nullopt);
// Both throw ModelError: if the input is given, and if the attribute has another value than `handled`.
void refuse_input(const Node& node, Slot slot);
void refuse_unless(const Node& node, std::string_view name, int64_t handled);

// Fails the run unless every element is true.
void require_all(const Expr& conditions, std::string message);

// A part of one axis.
inline Expr sliced(const Expr& x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1) {
  return {x.builder(), x.builder().slice(x, axis, start, count, step)};
}
inline Expr transposed(const Expr& x, const Extents& permutation) {
  return {x.builder(), x.builder().transpose(x, permutation)};
}
// Elements along `axis`. Each item of the first `batch` axes has its own indices.
Expr gathered(const Expr& x, Value indices, int64_t axis = 0, int64_t batch = 0);
// The sum along one axis, which is removed.
Expr summed(const Expr& x, int64_t axis);
// With elements equal to `fill` at the end of an axis.
Expr extended(const Expr& x, int64_t axis, const Dim& count, double fill = 0);

}  // namespace dg::onnx
