#include "passes/rules/rows.hpp"

#include <algorithm>
#include <optional>

#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/queries.hpp"

namespace dg::rules {
namespace {

// Keeps the time for one trace constant. Box decoding takes about 100.
constexpr size_t kMostTracedValues = 256;

std::optional<Axes> reshape_axes(const Shape& from, const Shape& to, int64_t axis) {
  const Dim before = element_count(axes_of(to, 0, axis));
  Dim passed = 1;
  for (int64_t source = 0; source < std::ssize(from); ++source) {
    if (passed == before && from[source] == to[axis]) return Axes{source};
    passed = passed * from[source];
  }
  return std::nullopt;
}

std::optional<Axes> gather_axes(const op::Gather& gather, int64_t index_rank, int64_t axis) {
  if (gather.batch != 0) return std::nullopt;
  if (axis < gather.axis) return Axes{axis, kShared};
  if (axis < gather.axis + index_rank) return Axes{kShared, axis - gather.axis};
  return Axes{axis - index_rank + 1, kShared};
}

}  // namespace

std::optional<Axes> input_axes(const Instruction& instruction, int64_t axis) {
  const Values& inputs = instruction.inputs;
  const auto all_alike_unless = [&](bool mixes) {
    return mixes ? std::nullopt : std::optional(Axes(inputs.size(), axis));
  };
  if (is_elementwise(instruction)) {
    Axes axes;
    for (const Value input : inputs) axes.push_back(input.rank() == 0 ? kShared : axis);
    return axes;
  }
  if (const auto* reshape = instruction.as<op::Reshape>())
    return reshape_axes(inputs[0].shape(), reshape->shape, axis);
  if (const auto* transpose = instruction.as<op::Transpose>()) return Axes{transpose->permutation[axis]};
  if (const auto* broadcast = instruction.as<op::Broadcast>()) {
    return inputs[0].dim(axis) == 1 ? Axes{kShared}
                                    : all_alike_unless(inputs[0].dim(axis) != broadcast->shape[axis]);
  }
  if (const auto* slice = instruction.as<op::Slice>()) return all_alike_unless(slice->axis == axis);
  if (const auto* concat = instruction.as<op::Concat>()) return all_alike_unless(concat->axis == axis);
  if (const auto* reduce = instruction.as<op::Reduce>())
    return all_alike_unless(std::ranges::count(reduce->axes, axis) > 0);
  if (const auto* gather = instruction.as<op::Gather>()) return gather_axes(*gather, inputs[1].rank(), axis);
  if (is_one_of<op::Ravel>(instruction)) return Axes{axis};
  if (is_one_of<op::Unravel>(instruction)) return all_alike_unless(axis == inputs[0].rank());
  return std::nullopt;
}

Op with_rows(const Op& op, int64_t axis, const Dim& count) {
  if (const auto* reshape = op.as<op::Reshape>()) return op::Reshape{with_axis(reshape->shape, axis, count)};
  if (const auto* broadcast = op.as<op::Broadcast>())
    return op::Broadcast{with_axis(broadcast->shape, axis, count)};
  return op;
}

RowTrace::RowTrace(Rows result, const std::function<bool(Rows)>& may_enter) : result_(result) {
  enter(result, may_enter);
}

void RowTrace::enter(Rows rows, const std::function<bool(Rows)>& may_enter) {
  if (std::ranges::find(seen_, rows) != seen_.end()) return;
  seen_.push_back(rows);
  std::optional<Axes> axes;
  if (seen_.size() <= kMostTracedValues && (!may_enter || may_enter(rows))) {
    axes = input_axes(*rows.value.instruction, rows.axis);
  }
  // The last input holds the indices or the divisors, and with other rows of it a fault could come or go.
  if (!axes || (axes->back() != kShared && can_fault(*rows.value.instruction))) {
    leaves_.push_back(rows);
    return;
  }
  for (size_t i = 0; i < axes->size(); ++i) {
    if ((*axes)[i] != kShared) enter({rows.value.input(i), (*axes)[i]}, may_enter);
  }
  steps_.push_back({rows, std::move(*axes)});
}

bool RowTrace::has_step(const std::function<bool(const Instruction&)>& test) const {
  return std::ranges::any_of(steps_, [&](const Step& step) { return test(*step.result.value.instruction); });
}

Value RowTrace::replay(Rewriter& rw, const Dim& count, const std::function<Value(Rows)>& new_leaf) const {
  Values made(seen_.size());
  const auto made_for = [&](Rows rows) -> Value& {
    return made[std::ranges::find(seen_, rows) - seen_.begin()];
  };
  for (const Rows leaf : leaves_) made_for(leaf) = new_leaf(leaf);
  for (const auto& [result, axes] : steps_) {
    const Instruction& original = *result.value.instruction;
    Values inputs = original.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (axes[i] != kShared) inputs[i] = made_for({inputs[i], axes[i]});
    }
    made_for(result) = rw.rebuild(original, with_rows(original.op, result.axis, count), inputs);
  }
  return made_for(result_);
}

Value RowTrace::replay_gather(Rewriter& rw, const Instruction& gather,
                              const std::function<Value(Rows)>& take) const {
  return rw.reshape(replay(rw, gather.inputs[1].count(), take), gather.types[0].shape);
}

}  // namespace dg::rules
