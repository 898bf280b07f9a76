#include "passes/rules/queries.hpp"

#include <algorithm>
#include <numeric>

#include "ir/ops/movement.hpp"

namespace dg::rules {

bool is_function(Value value, Fn fn) {
  const auto* pointwise = value.as<op::Pointwise>();
  return pointwise != nullptr && pointwise->fn == fn;
}

Shape with_axis(Shape shape, int64_t axis, const Dim& size) {
  shape[axis] = size;
  return shape;
}

Extents with_last_two_swapped(int64_t rank) {
  Extents permutation(rank);
  std::iota(permutation.begin(), permutation.end(), 0);
  std::swap(permutation[rank - 2], permutation.back());
  return permutation;
}

Extents inverse_of(const Extents& permutation) {
  Extents inverse(permutation.size());
  for (int64_t axis = 0; axis < std::ssize(permutation); ++axis) inverse[permutation[axis]] = axis;
  return inverse;
}

bool keeps_order(const Shape& shape, const Extents& permutation) {
  Extents moved = permutation;
  std::erase_if(moved, [&](int64_t axis) { return shape[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

Values inputs_of(const Values& values, size_t position) {
  Values inputs;
  for (const Value& value : values) inputs.push_back(value.input(position));
  return inputs;
}

Value before_reshapes(Value value) {
  while (true) {
    const auto* transpose = value.as<op::Transpose>();
    const bool in_order = transpose != nullptr && keeps_order(value.input(0).shape(), transpose->permutation);
    if (!in_order && value.as<op::Reshape>() == nullptr) return value;
    value = value.input(0);
  }
}

}  // namespace dg::rules
