#include "ir/positions.hpp"

#include "ir/known_values.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

// How far back one question looks, so that a long chain costs neither quadratic time nor the stack.
constexpr int kMostSteps = 64;

// The shape that the rows of this value are coordinates in; empty if they are not.
Shape coordinate_space(Value value) {
  if (const auto* unravel = value.as<op::Unravel>()) return unravel->shape;
  return value.as<op::Nms>() != nullptr ? value.input(1).shape() : Shape();
}

// Looks through the picking of whole rows of coordinates.
std::optional<Dim> column_bound(Value rows, const op::Slice& column) {
  if (column.axis != rows.rank() - 1 || column.count != 1 || !column.start.is_constant()) return std::nullopt;
  for (int steps = 0; steps < kMostSteps && rows.rank() == 2; ++steps) {
    const auto* slice = rows.as<op::Slice>();
    const auto* gather = rows.as<op::Gather>();
    const bool picks_rows = slice != nullptr ? slice->axis == 0 : gather != nullptr && gather->axis == 0;
    if (!picks_rows || rows.input(0).rank() != 2) break;
    rows = rows.input(0);
  }
  const Shape space = coordinate_space(rows);
  const int64_t axis = column.start.constant();
  return axis >= 0 && axis < std::ssize(space) ? std::optional(space[axis]) : std::nullopt;
}

std::optional<Dim> bound_within(Value value, int steps_left);

std::optional<Dim> division_bound(Value value, Fn fn, int steps_left) {
  if (!is_division(fn)) return std::nullopt;
  const std::optional<double> divisor = uniform_value(value.input(1));
  if (!divisor || *divisor < 1 || *divisor > op::kLargestSize) return std::nullopt;
  const std::optional<Dim> dividend = bound_within(value.input(0), steps_left);
  if (!dividend) return std::nullopt;
  const Dim by = static_cast<int64_t>(*divisor);
  return fn == Fn::kDiv ? ceil_div(*dividend, by) : min(*dividend, by);
}

std::optional<Dim> bound_within(Value value, int steps_left) {
  if (value.dtype() != DType::kI64) return std::nullopt;
  for (;; value = value.input(0)) {
    if (steps_left-- == 0) return std::nullopt;
    if (const auto* slice = value.as<op::Slice>()) {
      if (std::optional<Dim> bound = column_bound(value.input(0), *slice)) return bound;
    }
    if (!op::is_view(value.instruction->op) && value.as<op::Gather>() == nullptr) break;
  }
  if (value.as<op::NonZero>() != nullptr) return value.input(0).dim(0);
  if (const auto* pointwise = value.as<op::Pointwise>())
    return division_bound(value, pointwise->fn, steps_left);
  if (const auto* reduce = value.as<op::Reduce>(); reduce != nullptr && reduce->kind >= Reduction::kArgMin) {
    return value.input(0).dim(reduce->axes[0]);
  }
  // Rankings give their keys at even positions.
  if (value.index % 2 == 0) return std::nullopt;
  if (const auto* topk = value.as<op::TopK>()) return value.input(0).dim(topk->axis);
  if (value.as<op::SelectTopK>() != nullptr) return value.input(value.index).dim(0);
  return std::nullopt;
}

}  // namespace

std::optional<Dim> position_bound(Value value) { return bound_within(value, kMostSteps); }

bool may_leave_axis(Value indices, const Dim& size) {
  const std::optional<Dim> bound = position_bound(indices);
  if (bound && provably(less_equal(*bound, size))) return false;
  const int64_t least = size.interval().min;
  return !is_surely_empty(indices) && !element_range(indices).within({-least, least - 1});
}

}  // namespace dg
