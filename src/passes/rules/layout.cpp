// Convolutions are channels-last and ONNX is channels-first, so each arrives between two transposes. These
// rules move a transpose down, past the work between two layers, until it meets its inverse.

#include <algorithm>
#include <numeric>
#include <set>

#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

const Extents& permutation_of(Value transposed) { return transposed.as<op::Transpose>()->permutation; }

// transpose(x, permutation), if no element has to move at run time for it; otherwise null.
Value transposed_for_free(Rewriter& rw, Value x, const Extents& permutation) {
  if (x.rank() == 0) return x;
  if (x.as<op::Constant>() != nullptr) return rw.transpose(x, permutation);
  const Shape shape = permuted(x.shape(), permutation);
  if (x.as<op::Transpose>() != nullptr &&
      keeps_order(x.input(0).shape(), permuted(permutation_of(x), permutation))) {
    return rw.reshape(x.input(0), shape);
  }
  if (keeps_order(x.shape(), permutation)) return rw.reshape(x, shape);
  if (x.as<op::Broadcast>() == nullptr) return {};
  const Value source = transposed_for_free(rw, x.input(0), permutation);
  return source ? rw.broadcast(source, shape) : Value();
}

bool comes_from_layer(Value x) {
  constexpr int kFarthest = 8;
  for (int steps = 0; steps < kFarthest && is_elementwise(*x.instruction); ++steps) {
    x = *std::ranges::max_element(x.instruction->inputs, {}, &Value::rank);
  }
  return is_one_of<op::Conv, op::Pool, op::RoiAlign>(*x.instruction);
}

// Few elements are behind it, so their order matters little.
bool is_spread(Value x) {
  return x.as<op::Transpose>() != nullptr && x.input(0).as<op::Broadcast>() != nullptr;
}

// Operands in the layout that they would have before a transpose by `permutation`.
struct Untransposed {
  Values operands;
  Extents permutation;
};

// An operand that is not free to follow does so only for a layer's sake or if it is spread, or two could pull
// each other forever.
std::optional<Untransposed> untransposed(Rewriter& rw, const Values& operands) {
  std::set<std::pair<Extents, bool>> tried;
  for (const Value leader : operands) {
    if (leader.as<op::Transpose>() == nullptr) continue;
    const bool for_layer = comes_from_layer(leader.input(0));
    if (!tried.emplace(permutation_of(leader), for_layer).second) continue;
    const Extents inverse = inverse_of(permutation_of(leader));
    Untransposed result{.permutation = permutation_of(leader)};
    for (const Value operand : operands) {
      Value moved = transposed_for_free(rw, operand, inverse);
      const bool rival = operand.as<op::Transpose>() != nullptr || comes_from_layer(operand);
      if (!moved && !rival && for_layer) moved = rw.transpose(operand, inverse);
      if (!moved && is_spread(operand) && !is_spread(leader)) moved = rw.transpose(operand, inverse);
      if (!moved) break;
      result.operands.push_back(moved);
    }
    if (result.operands.size() == operands.size()) return result;
  }
  return std::nullopt;
}

Rewrite past_elementwise(Rewriter& rw, const Match& m) {
  if (!is_elementwise(m.root)) return decline();
  const std::optional<Untransposed> before = untransposed(rw, m.root.inputs);
  if (!before) return decline();
  return rw.transpose(rw.add(m.root.op, before->operands), before->permutation);
}

Rewrite past_concat(Rewriter& rw, const Match& m) {
  const std::optional<Untransposed> before = untransposed(rw, m.root.inputs);
  if (!before) return decline();
  const int64_t axis = before->permutation[m.root.as<op::Concat>()->axis];
  return rw.transpose(rw.concat(before->operands, axis), before->permutation);
}

Rewrite past_scatter(Rewriter& rw, const Match& m) {
  const std::optional<Untransposed> before = untransposed(rw, {m.input(0), m.input(2)});
  if (!before || before->permutation[0] != 0) return decline();
  return rw.transpose(rw.add(m.root.op, {before->operands[0], m.input(1), before->operands[1]}),
                      before->permutation);
}

// A product with one matrix treats all rows alike, in whatever order they come.
Rewrite past_product(Rewriter& rw, const Match& m) {
  const Extents& permutation = permutation_of(m.input(0));
  if (m.input(1).rank() != 2 || permutation.back() != m.result().rank() - 1) return decline();
  Values inputs = m.root.inputs;
  inputs[0] = inputs[0].input(0);
  return rw.transpose(rw.add(m.root.op, inputs), permutation);
}

// For an operator of one input that keeps the rank. `adapt` gives the operator for the input's own layout.
template <Operator T>
Rule past(void (*adapt)(T&, const Extents& permutation)) {
  const Capture x;
  return {"sink_transposes", of<T>({of<op::Transpose>({x})}), [=](Rewriter& rw, const Match& m) {
            const Extents& permutation = permutation_of(m.input(0));
            T op = *m.root.as<T>();
            adapt(op, permutation);
            return rw.transpose(rw.add(op, {m[x]}), permutation);
          }};
}

void adapt_slice(op::Slice& slice, const Extents& permutation) { slice.axis = permutation[slice.axis]; }

void adapt_broadcast(op::Broadcast& broadcast, const Extents& permutation) {
  broadcast.shape = permuted(broadcast.shape, inverse_of(permutation));
}

void adapt_reduce(op::Reduce& reduce, const Extents& permutation) {
  reduce.axes = permuted(permutation, reduce.axes);
  std::ranges::sort(reduce.axes);
}

// The gathered axis becomes as many as the indices have.
Rewrite past_gather(Rewriter& rw, const Match& m) {
  const auto& gather = *m.root.as<op::Gather>();
  if (gather.batch != 0) return decline();
  const int64_t axis = permutation_of(m.input(0))[gather.axis];
  const int64_t index_rank = m.input(1).rank();
  Extents permutation;
  for (const int64_t source : permutation_of(m.input(0))) {
    if (source != axis) permutation.push_back(source < axis ? source : source + index_rank - 1);
    for (int64_t i = 0; source == axis && i < index_rank; ++i) permutation.push_back(axis + i);
  }
  return rw.transpose(rw.gather(m.input(0).input(0), m.input(1), axis), permutation);
}

// The lengths of the shortest runs of leading axes that hold the same number of elements.
std::optional<std::pair<int64_t, int64_t>> matching_runs(const Shape& a, const Shape& b) {
  for (int64_t i = 1; i <= std::ssize(a); ++i) {
    const Dim count = element_count(axes_of(a, 0, i));
    for (int64_t j = 1; j <= std::ssize(b); ++j) {
      if (count != 0 && count == element_count(axes_of(b, 0, j))) return std::pair(i, j);
    }
  }
  return std::nullopt;
}

// For each axis of a reshaped transpose, the axis of the source at which its elements start. Empty if the
// reshape joins axes that are not neighbours in the source. Axes of size 1 go with the axis before them.
std::optional<Extents> source_axes(const Shape& source, const Extents& permutation, const Shape& reshaped) {
  Extents moved = permutation;
  std::erase_if(moved, [&](int64_t axis) { return source[axis] == 1; });
  Extents starts;
  size_t next = 0;
  for (size_t axis = 0; axis < reshaped.size();) {
    if (reshaped[axis] == 1) {
      starts.push_back(starts.empty() ? -1 : starts.back());
      ++axis;
      continue;
    }
    const auto run = matching_runs(permuted(source, Extents(moved.begin() + next, moved.end())),
                                   axes_of(reshaped, axis, std::ssize(reshaped)));
    if (!run) return std::nullopt;
    for (size_t i = next + 1; i < next + run->first; ++i) {
      if (moved[i] < moved[i - 1] || element_count(axes_of(source, moved[i - 1] + 1, moved[i])) != 1)
        return std::nullopt;
    }
    starts.insert(starts.end(), run->second, moved[next]);
    next += run->first;
    axis += run->second;
  }
  return next == moved.size() ? std::optional(starts) : std::nullopt;
}

Rewrite past_reshape(Rewriter& rw, const Match& m) {
  const Value source = m.input(0).input(0);
  const Shape& shape = m.result().shape();
  const std::optional<Extents> starts = source_axes(source.shape(), permutation_of(m.input(0)), shape);
  if (!starts) return decline("the reshape joins axes that the transpose has brought together");
  Extents order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int64_t axis) { return (*starts)[axis]; });
  return rw.transpose(rw.reshape(source, permuted(shape, order)), inverse_of(order));
}

Rewrite unit_transpose(Rewriter& rw, const Match& m) {
  if (!keeps_order(m.input(0).shape(), permutation_of(m.result()))) return decline();
  return rw.reshape(m.input(0), m.result().shape());
}

}  // namespace

Rules layout() {
  const match::Pattern transposed = of<op::Transpose>();
  return {{"sink_transposes", anything(), past_elementwise},
          {"sink_transposes", of<op::Concat>(), past_concat},
          {"sink_transposes", of<op::Scatter>(), past_scatter},
          {"sink_transposes", of<op::Gather>({transposed}), past_gather},
          {"sink_transposes", of<op::Reshape>({transposed}), past_reshape},
          {"sink_transposes", of<op::MatMul>({transposed}), past_product},
          past(adapt_slice),
          past(adapt_broadcast),
          past(adapt_reduce)};
}

// Until the end such transposes are kept, since they can cancel where a reshape would hide a layer's result.
Rules unit_transposes() { return {{"unit_transposes", of<op::Transpose>(), unit_transpose}}; }

}  // namespace dg::rules
