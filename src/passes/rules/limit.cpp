// An NMS or a top-k whose later results nobody reads stops early.

#include <algorithm>

#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rows.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// The slice reads nothing at or beyond this position.
int64_t reach_of(const op::Slice& slice) {
  return slice.step == 1 ? (slice.start + slice.count).interval().max : kUnbounded;
}

bool is_ranking(Rows rows) {
  const auto* topk = rows.value.as<op::TopK>();
  return topk != nullptr ? topk->axis == rows.axis : rows.value.as<op::Nms>() != nullptr && rows.axis == 0;
}

bool leads_to_ranking(const RowTrace& trace) { return std::ranges::any_of(trace.leaves(), is_ranking); }

// Moves the slice up to the ranking, where the other rules can see it.
Rewrite slice_early(Rewriter& rw, const Match& m) {
  const auto& slice = *m.root.as<op::Slice>();
  const Rows sliced = {m.input(0), slice.axis};
  if (is_ranking(sliced) || reach_of(slice) >= sliced.value.dim(slice.axis).interval().max) return decline();
  const RowTrace trace(sliced);
  if (!leads_to_ranking(trace)) return decline();
  return trace.replay(rw, slice.count,
                      [&](Rows leaf) { return rw.slice(leaf.value, leaf.axis, slice.start, slice.count); });
}

// Results padded to a fixed count: the first D of concat(found, padding) need only the first D found.
Rewrite slice_before_padding(Rewriter& rw, const Match& m) {
  const auto& slice = *m.root.as<op::Slice>();
  const int64_t reach = reach_of(slice);
  Values parts = m.input(0).instruction->inputs;
  const Dim found = parts[0].dim(slice.axis);
  if (m.input(0).as<op::Concat>()->axis != slice.axis || reach >= found.interval().max ||
      !leads_to_ranking(RowTrace({parts[0], slice.axis}))) {
    return decline();
  }
  parts[0] = rw.slice(parts[0], slice.axis, 0, min(found, reach));
  return rw.add(slice, {rw.concat(parts, slice.axis)});
}

// How far along `axis` the results are read.
int64_t reach_of_users(const Graph& graph, const Instruction& ranking, int64_t axis) {
  int64_t reach = 0;
  for (const Value result : ranking.results()) {
    for (const Instruction* user : graph.users(result)) {
      const auto* slice = user != nullptr ? user->as<op::Slice>() : nullptr;
      reach = std::max(reach, slice != nullptr && slice->axis == axis ? reach_of(*slice) : kUnbounded);
    }
  }
  return reach;
}

Rewrite limit_topk(Rewriter& rw, const Match& m) {
  op::TopK topk = *m.root.as<op::TopK>();
  const int64_t reach = reach_of_users(rw.graph, m.root, topk.axis);
  if (reach >= topk.k.interval().max) return decline("all of its results may be read");
  topk.k = min(topk.k, reach);
  const Instruction& shorter = rw.add_instruction(topk, m.root.inputs);
  for (const Value result : m.root.results()) {
    for (Instruction* slice : rw.graph.users(result)) {
      rw.replace(*slice, rw.rebuild(*slice, slice->op, {shorter.result(result.index)}));
    }
  }
  return Values(2);
}

// Whether anything would notice if the count that `nms` defines were capped.
bool notices_cap(Graph& graph, const Instruction& nms, int64_t cap) {
  const Dim& count = nms.symbols[0];
  return std::ranges::any_of(graph.sizes_that_mention(count), [&](const Dim& size) {
    return !provably_equal(size, substitute(size, count, min(count, cap)));
  });
}

Rewrite limit_nms(Rewriter& rw, const Match& m) {
  op::Nms nms = *m.root.as<op::Nms>();
  const int64_t reach = reach_of_users(rw.graph, m.root, 0);
  if (reach >= m.result().dim(0).interval().max) return decline("all of its results may be read");
  if (notices_cap(rw.graph, m.root, reach)) return decline("the full count of its results is used");
  nms.limit = min(nms.limit, reach);
  const Instruction& shorter = rw.add_instruction(nms, m.root.inputs);
  return {shorter.results(), shorter.symbols};
}

}  // namespace

Rules limit() {
  return {{"limit", of<op::Slice>(), slice_early},
          {"limit", of<op::Slice>({of<op::Concat>()}), slice_before_padding},
          {"limit", of<op::TopK>(), limit_topk},
          {"limit", of<op::Nms>(), limit_nms}};
}

}  // namespace dg::rules
