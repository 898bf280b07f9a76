#include "passes/rules/queries.hpp"

#include <algorithm>

#include "ir/known_values.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"
#include "ir/positions.hpp"

namespace dg::rules {
namespace {

bool is_empty(Value value) { return value.count().interval().max == 0; }

bool may_divide_by_zero(const Instruction& instruction, Fn fn) {
  if (!is_division(fn) || is_float(instruction.types[0].dtype) || is_empty(instruction.result()))
    return false;
  const Interval divisor = element_range(instruction.inputs[1]);
  return divisor.min <= 0 && divisor.max >= 0;
}

bool may_leave_axis(Value indices, const Dim& size) {
  const std::optional<Dim> bound = position_bound(indices);
  if (bound && provably(less_equal(*bound, size))) return false;
  const int64_t least = size.interval().min;
  return !is_empty(indices) && !element_range(indices).within({-least, least - 1});
}

}  // namespace

bool is_function(Value value, Fn fn) {
  const auto* pointwise = value.as<op::Pointwise>();
  return pointwise != nullptr && pointwise->fn == fn;
}

bool is_elementwise(const Instruction& instruction) {
  return is_one_of<op::Pointwise, op::Convert, op::Bitcast>(instruction);
}

bool can_fault(const Instruction& instruction) {
  const Values& inputs = instruction.inputs;
  if (const auto* pointwise = instruction.as<op::Pointwise>())
    return may_divide_by_zero(instruction, pointwise->fn);
  if (const auto* gather = instruction.as<op::Gather>())
    return may_leave_axis(inputs[1], inputs[0].dim(gather->axis));
  if (const auto* check = instruction.as<op::Check>()) return !provably(check->condition);
  if (is_one_of<op::Scatter>(instruction)) return may_leave_axis(inputs[1], inputs[0].dim(0));
  if (is_one_of<op::Ravel, op::Locate, op::RoiAlign>(instruction)) return !is_empty(inputs.back());
  // A loop might also never end.
  if (is_one_of<op::Loop>(instruction)) return true;
  return std::ranges::any_of(instruction.modules, [](const Module& branch) {
    return std::ranges::any_of(branch.instructions, [](const auto& inner) { return can_fault(*inner); });
  });
}

Shape with_axis(Shape shape, int64_t axis, const Dim& size) {
  shape[axis] = size;
  return shape;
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

Value before_reshapes(Value value) {
  while (true) {
    const auto* transpose = value.as<op::Transpose>();
    const bool in_order = transpose != nullptr && keeps_order(value.input(0).shape(), transpose->permutation);
    if (!in_order && value.as<op::Reshape>() == nullptr) return value;
    value = value.input(0);
  }
}

}  // namespace dg::rules
