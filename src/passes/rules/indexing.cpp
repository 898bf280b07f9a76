// Brings the exporters' many spellings of a gather or a scatter to a few: slices, and whole rows by position.

#include "ir/ops/indexing.hpp"

#include <algorithm>

#include "ir/known_values.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

struct Progression {
  Dim start;
  int64_t step = 1;
};

// The indices as start, start + step, ..., if they provably lie in an axis of this size.
std::optional<Progression> as_progression(Value indices, const Dim& size) {
  indices = before_reshapes(indices);
  if (const auto* iota = indices.as<op::Iota>()) {
    return provably(less_equal(iota->count, size)) ? std::optional(Progression{}) : std::nullopt;
  }
  const auto* constant = indices.as<op::Constant>();
  if (constant == nullptr || constant->value.count() == 0) return std::nullopt;
  const std::vector<int64_t> at = constant->value.ints();
  const auto [low, high] = std::ranges::minmax(at);
  const int64_t least = size.interval().min;
  if (low < -least || high >= least || (low < 0) != (high < 0)) return std::nullopt;
  const int64_t step = at.size() > 1 ? at[1] - at[0] : 1;
  const auto breaks_step = [&](int64_t a, int64_t b) { return b - a != step; };
  if (step == 0 || std::ranges::adjacent_find(at, breaks_step) != at.end()) return std::nullopt;
  return Progression{low < 0 ? size + at[0] : at[0], step};
}

Rewrite gather_to_slice(Rewriter& rw, const Match& m) {
  const auto& gather = *m.root.as<op::Gather>();
  if (gather.batch != 0) return decline();
  const std::optional<Progression> at = as_progression(m.input(1), m.input(0).dim(gather.axis));
  if (!at) return decline();
  return rw.reshape(rw.slice(m.input(0), gather.axis, at->start, m.input(1).count(), at->step),
                    m.result().shape());
}

// With one item in the batch, all of the indices are that item's.
Rewrite gather_without_batch(Rewriter& rw, const Match& m) {
  const auto& gather = *m.root.as<op::Gather>();
  const Value indices = m.input(1);
  if (gather.batch == 0 || element_count(axes_of(indices.shape(), 0, gather.batch)) != 1) return decline();
  return rw.gather(m.input(0), rw.reshape(indices, axes_of(indices.shape(), gather.batch, indices.rank())),
                   gather.axis);
}

// The size of the axis that a gather or a scatter indexes.
Dim indexed_size(const Instruction& instruction) {
  const auto* gather = instruction.as<op::Gather>();
  return instruction.inputs[0].dim(gather != nullptr ? gather->axis : 0);
}

Value with_indices(Rewriter& rw, const Match& m, Value indices) {
  Values inputs = m.root.inputs;
  inputs[1] = rw.reshape(indices, inputs[1].shape());
  return rw.add(m.root.op, inputs);
}

// A ravel of one coordinate only checks and wraps it, as its user does anyway.
Rewrite skip_single_ravel(Rewriter& rw, const Match& m) {
  const Value offsets = before_reshapes(m.input(1));
  const auto* ravel = offsets.as<op::Ravel>();
  if (ravel == nullptr || !provably_equal(ravel->shape, {indexed_size(m.root)})) return decline();
  return with_indices(rw, m, offsets.input(0));
}

Rewrite skip_single_unravel(Rewriter& rw, const Match& m) {
  if (m.root.as<op::Unravel>()->shape.size() != 1) return decline();
  return rw.reshape(m.input(0), m.result().shape());
}

// The offsets that these coordinates were unravelled from, taken through whatever picked among their rows.
Value offsets_behind(Rewriter& rw, Value coordinates, const Shape& shape, int depth = 0) {
  const Instruction& maker = *coordinates.instruction;
  const int64_t last = coordinates.rank() - 1;
  if (const auto* unravel = maker.as<op::Unravel>()) {
    return provably_equal(unravel->shape, shape) ? maker.inputs[0] : Value();
  }
  if (depth == kFarthestBack || !is_one_of<op::Reshape, op::Slice, op::Gather>(maker)) return {};
  Values inputs = maker.inputs;
  const auto* slice = maker.as<op::Slice>();
  const auto* gather = maker.as<op::Gather>();
  if (inputs[0].rank() == 0 || inputs[0].shape().back() != coordinates.dim(last) ||
      (slice != nullptr && slice->axis == last) ||
      (gather != nullptr && gather->axis == inputs[0].rank() - 1)) {
    return {};
  }
  inputs[0] = offsets_behind(rw, inputs[0], shape, depth + 1);
  if (!inputs[0]) return {};
  if (is_one_of<op::Reshape>(maker)) return rw.reshape(inputs[0], axes_of(coordinates.shape(), 0, last));
  return rw.rebuild(maker, maker.op, inputs);
}

Rewrite cancel_ravel(Rewriter& rw, const Match& m) {
  const Value offsets = offsets_behind(rw, m.input(0), m.root.as<op::Ravel>()->shape);
  if (!offsets) return decline("the coordinates are not, unchanged, those of offsets into the same shape");
  return offsets;
}

// A weighted sum of the columns of one unravel.
struct ColumnSum {
  Value coordinates;
  std::vector<Dim> weights;

  // Adds `value` times `weight`; false if it is no such sum.
  bool add(Value value, const Dim& weight, int depth = 0) {
    constexpr int kDeepest = 8;
    if (depth > kDeepest) return false;
    value = before_reshapes(value);
    if (is_function(value, Fn::kAdd))
      return add(value.input(0), weight, depth + 1) && add(value.input(1), weight, depth + 1);
    if (is_function(value, Fn::kMul)) {
      const auto factor = tracked_elements(value.input(1));
      return weight == 1 && factor && factor->size() == 1 && add(value.input(0), factor->front(), depth + 1);
    }
    const auto* column = value.as<op::Slice>();
    if (column == nullptr || value.input(0).as<op::Unravel>() == nullptr ||
        column->axis != value.rank() - 1 || column->count != 1 || !column->start.is_constant() ||
        (coordinates && coordinates != value.input(0))) {
      return false;
    }
    coordinates = value.input(0);
    weights.resize(coordinates.as<op::Unravel>()->shape.size());
    const int64_t axis = column->start.constant();
    if (axis < 0 || axis >= std::ssize(weights) || weights[axis] != 0) return false;
    weights[axis] = weight;
    return true;
  }

  bool is_offset() const {
    const Shape& shape = coordinates.as<op::Unravel>()->shape;
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      const Dim stride = element_count(axes_of(shape, axis + 1, std::ssize(shape)));
      if (shape[axis] != 1 && !provably_equal(weights[axis], stride)) return false;
    }
    return true;
  }
};

// x[rows, columns] may come as a gather at rows * width + columns, which is a ravel by hand.
Rewrite cancel_ravel_by_hand(Rewriter& rw, const Match& m) {
  ColumnSum sum;
  if (!sum.add(m.input(1), 1) || !sum.is_offset() || sum.coordinates.input(0).count() != m.input(1).count())
    return decline();
  return with_indices(rw, m, sum.coordinates.input(0));
}

// What `locate` addresses when each index stands for a whole row of [outer, size, inner].
struct WholeRows {
  Value indices;  // [outer, count]
  Shape data;     // [outer, size, the axes of a row...]
};

std::optional<WholeRows> as_whole_rows(Rewriter& rw, const Instruction& user) {
  const Value offsets = before_reshapes(user.inputs[1]);
  const auto* locate = offsets.as<op::Locate>();
  if (locate == nullptr || !provably_equal(user.inputs[0].shape(), {element_count(locate->shape)}))
    return std::nullopt;
  const int64_t axis = locate->axis;
  Value indices = offsets.input(0);
  if (!provably_equal(with_axis(indices.shape(), axis, locate->shape[axis]), locate->shape))
    return std::nullopt;
  const Shape front = axes_of(indices.shape(), 0, axis + 1);
  const Shape row = axes_of(locate->shape, axis + 1, indices.rank());
  if (indices.as<op::Broadcast>() != nullptr) indices = indices.input(0);
  if (element_count(axes_of(indices.shape(), axis + 1, indices.rank())) != 1) return std::nullopt;

  indices = rw.broadcast(rw.reshape(indices, axes_of(indices.shape(), 0, axis + 1)), front);
  const Dim outer = element_count(axes_of(front, 0, axis));
  return WholeRows{rw.reshape(indices, {outer, front.back()}), joined({outer, locate->shape[axis]}, row)};
}

Rewrite row_gather(Rewriter& rw, const Match& m) {
  const std::optional<WholeRows> rows = as_whole_rows(rw, m.root);
  if (!rows) return decline();
  const Value data = m.input(0);
  if (rows->data[0] != 1) {
    return rw.reshape(
        rw.add(op::Gather{.axis = 1, .batch = 1}, {rw.reshape(data, rows->data), rows->indices}),
        m.result().shape());
  }
  const Shape table = axes_of(rows->data, 1, std::ssize(rows->data));
  return rw.reshape(rw.gather(rw.reshape(data, table), rw.flatten(rows->indices)), m.result().shape());
}

Rewrite row_scatter(Rewriter& rw, const Match& m) {
  if (before_reshapes(m.input(1)).as<op::Locate>() == nullptr) return decline();
  const std::optional<WholeRows> rows = as_whole_rows(rw, m.root);
  if (!rows || rows->data[0] != 1) return decline("the indices may not stand for whole rows");
  const Shape table = axes_of(rows->data, 1, std::ssize(rows->data));
  const Value indices = rw.flatten(rows->indices);
  const Value updates = rw.reshape(m.input(2), with_axis(table, 0, indices.dim(0)));
  return rw.reshape(rw.add(m.root.op, {rw.reshape(m.input(0), table), indices, updates}), m.result().shape());
}

// A canvas of zeros that the exporter wrote out in full need not be stored, nor read in every run.
Rewrite fill_uniform_data(Rewriter& rw, const Match& m) {
  const auto* constant = m.input(0).as<op::Constant>();
  if (constant == nullptr || constant->value.count() <= kSmallConstant || !uniform_value(m.input(0)))
    return decline();
  const Tensor one(constant->value.dtype(), {});
  copy_elements(one, 0, constant->value, 0);
  return rw.add(m.root.op, {rw.broadcast(rw.constant(one), m.input(0).shape()), m.input(1), m.input(2)});
}

// x[rows] += y comes as a gather, a sum and a scatter that replaces.
Rewrite scatter_sum(Rewriter& rw, const Match& m) {
  const Value sum = m.input(2);
  if (m.root.as<op::Scatter>()->combine != op::Scatter::Combine::kReplace || !is_function(sum, Fn::kAdd) ||
      before_reshapes(m.input(1)).as<op::NonZero>() == nullptr || rw.graph.use_count(sum) != 1) {
    return decline();
  }
  for (size_t side = 0; side < 2; ++side) {
    const Value old = sum.input(side);
    if (old.instruction->op != Op(op::Gather{}) || old.input(0) != m.input(0) || old.input(1) != m.input(1))
      continue;
    // A bad row would have failed the gather first.
    if (can_fault(*old.instruction)) rw.origins = old.instruction->origins;
    rw.absorb(m.root);
    rw.absorb(*sum.instruction);
    return rw.add(op::Scatter{op::Scatter::Combine::kAdd},
                  {m.input(0), m.input(1), rw.broadcast(sum.input(1 - side), sum.shape())});
  }
  return decline();
}

}  // namespace

Rules indexing() {
  return {{"gather_to_slice", of<op::Gather>(), gather_to_slice},
          {"row_gather", of<op::Gather>(), gather_without_batch},
          {"row_gather", of<op::Gather>(), row_gather},
          {"row_scatter", of<op::Scatter>(), row_scatter},
          {"scatter_sum", of<op::Scatter>(), scatter_sum},
          {"uniform_data", of<op::Scatter>(), fill_uniform_data},
          {"select", of<op::Gather>(), skip_single_ravel},
          {"select", of<op::Scatter>(), skip_single_ravel},
          {"select", of<op::Unravel>(), skip_single_unravel},
          {"select", of<op::Ravel>(), cancel_ravel},
          {"select", of<op::Gather>(), cancel_ravel_by_hand}};
}

}  // namespace dg::rules
