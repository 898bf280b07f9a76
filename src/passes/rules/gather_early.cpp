// Work that only a gather reads is done for the gathered rows alone.

#include "ir/ops/indexing.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rows.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

Rewrite gather_before_work(Rewriter& rw, const Match& m) {
  const auto& gather = *m.root.as<op::Gather>();
  const Value data = m.input(0);
  if (gather.batch != 0 || m.input(1).count().interval().max >= data.dim(gather.axis).interval().max)
    return decline();
  const RowTrace trace({data, gather.axis}, [&](Rows rows) {
    // Two gathers along different axes would change places forever.
    const auto* inner = rows.value.as<op::Gather>();
    const bool across = inner != nullptr &&
                        (rows.axis < inner->axis || rows.axis >= inner->axis + rows.value.input(1).rank());
    return !across && rw.graph.use_count(rows.value) == 1;
  });
  const auto computes = [](const Instruction& step) {
    return is_elementwise(step) || is_one_of<op::Reduce, op::Gather>(step);
  };
  if (!trace.has_step(computes)) return decline();
  if (trace.leaves().empty()) return decline("no tensor would be left to check the indices against");
  return trace.replay_gather(
      rw, m.root, [&](Rows leaf) { return rw.gather(leaf.value, rw.flatten(m.input(1)), leaf.axis); });
}

}  // namespace

Rules gather_early() { return {{"gather_early", of<op::Gather>(), gather_before_work}}; }

}  // namespace dg::rules
