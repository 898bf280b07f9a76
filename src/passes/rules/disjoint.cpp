#include "passes/rules/disjoint.hpp"

#include <algorithm>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"

namespace dg::rules {
namespace {

bool all_differ(Extents numbers) {
  std::ranges::sort(numbers);
  return std::ranges::adjacent_find(numbers) == numbers.end();
}

// An input of the same shape that is not 0 wherever the value is not.
std::optional<size_t> nonzero_operand(Value value) {
  const auto is_zero = [&](size_t position) { return uniform_value(value.input(position)) == 0; };
  std::optional<size_t> position;
  if (value.as<op::Convert>() != nullptr || is_function(value, Fn::kAnd) ||
      (is_function(value, Fn::kWhere) && is_zero(2))) {
    position = 0;
  } else if (is_function(value, Fn::kLess) && is_zero(0)) {
    position = 1;
  }
  return position && value.input(*position).shape() == value.shape() ? position : std::nullopt;
}

// An input that has at least as many elements other than 0.
std::optional<size_t> denser_input(Value value) {
  if (is_one_of<op::Reshape, op::Transpose>(*value.instruction)) return 0;
  const auto* reduce = value.as<op::Reduce>();
  if (reduce == nullptr) return nonzero_operand(value);
  const auto is_never_empty = [&](int64_t axis) { return value.input(0).dim(axis).interval().min > 0; };
  const bool keeps_zero =
      reduce->kind == Reduction::kSum ||
      (reduce->kind == Reduction::kMax && std::ranges::all_of(reduce->axes, is_never_empty));
  return keeps_zero ? std::optional<size_t>(0) : std::nullopt;
}

bool is_integer_test(Value value) {
  return is_function(value, Fn::kEqual) && is_integer(value.input(0).dtype());
}

bool test_different_numbers(const Values& tests) {
  for (size_t side = 0; side < 2; ++side) {
    Extents numbers;
    for (const Value& test : tests) {
      const auto* number = is_integer_test(test) ? test.input(side).as<op::Constant>() : nullptr;
      if (number != nullptr && number->value.count() == 1 && test.input(1 - side) == tests[0].input(1 - side))
        numbers.push_back(number->value.int_at(0));
    }
    if (numbers.size() == tests.size() && all_differ(numbers)) return true;
  }
  return false;
}

// Whether at most one element along the axis is not 0.
bool is_one_hot(Value value, int64_t axis) {
  for (int step = 0; step < kFarthestBack && nonzero_operand(value); ++step)
    value = value.input(*nonzero_operand(value));
  for (size_t side = 0; side < 2 && is_integer_test(value); ++side) {
    const Value keys = value.input(side), classes = value.input(1 - side);
    if (keys.as<op::Broadcast>() == nullptr || keys.input(0).dim(axis) != 1) continue;
    const Value row = classes.as<op::Broadcast>() != nullptr ? classes.input(0) : classes;
    const std::optional<Tensor> numbers = constant_of(row);
    if (numbers && row.rank() == value.rank() && row.dim(axis) == value.dim(axis) &&
        all_differ(numbers->ints()))
      return true;
  }
  return false;
}

bool slice_one_hot(const Values& slices) {
  Extents starts;
  for (const Value& value : slices) {
    const auto* slice = value.as<op::Slice>();
    if (slice == nullptr || slice->count != 1 || !slice->start.is_constant() ||
        slice->axis != slices[0].as<op::Slice>()->axis || value.input(0) != slices[0].input(0)) {
      return false;
    }
    starts.push_back(slice->start.constant());
  }
  return all_differ(starts) && is_one_hot(slices[0].input(0), slices[0].as<op::Slice>()->axis);
}

}  // namespace

std::optional<Dim> most_true_together(Values masks) {
  for (Value& mask : masks) {
    for (int step = 0; step < kFarthestBack && denser_input(mask); ++step)
      mask = mask.input(*denser_input(mask));
  }
  if (is_integer_test(masks[0]) ? test_different_numbers(masks) : slice_one_hot(masks))
    return masks[0].count();
  return std::nullopt;
}

}  // namespace dg::rules
