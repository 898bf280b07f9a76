// The same selection on several levels, classes or images becomes one instruction with a segment for each.

#include <algorithm>
#include <unordered_map>

#include "ir/ops/selection.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// How many select_topk instructions must run one after another to reach each of these.
std::unordered_map<const Instruction*, int64_t> rounds(const Graph& graph,
                                                       const std::vector<Instruction*>& selections) {
  std::unordered_map<const Instruction*, int64_t> round;
  for (const Instruction* instruction : graph.ancestry(selections)) {
    int64_t latest = 0;
    for (const Instruction* source : graph.sources(*instruction)) latest = std::max(latest, round[source]);
    round[instruction] = latest + (is_one_of<op::SelectTopK>(*instruction) ? 1 : 0);
  }
  return round;
}

// Selections of one round cannot depend on each other, however the other rounds are merged.
Rewrite merge_siblings(Rewriter& rw, const Match& m) {
  op::SelectTopK merged{.largest = m.root.as<op::SelectTopK>()->largest};
  std::vector<Instruction*> group = rw.graph.instructions();
  std::erase_if(group, [&](const Instruction* other) {
    const auto* selection = other->as<op::SelectTopK>();
    return selection == nullptr || selection->largest != merged.largest ||
           other->inputs[1].dtype() != m.input(1).dtype();
  });
  if (group.size() == 1) return decline();
  const auto round = rounds(rw.graph, group);
  std::erase_if(group, [&](const Instruction* other) { return round.at(other) != round.at(&m.root); });
  if (group.size() == 1) return decline("the other selections come before or after it");

  Values inputs;
  for (const Instruction* member : group) {
    const std::vector<Dim>& limits = member->as<op::SelectTopK>()->limits;
    merged.limits.insert(merged.limits.end(), limits.begin(), limits.end());
    inputs.insert(inputs.end(), member->inputs.begin(), member->inputs.end());
    rw.absorb(*member);
  }
  const Instruction& fused = rw.add_instruction(merged, inputs);
  Rewrite own;
  size_t segment = 0;
  for (Instruction* member : group) {
    Rewrite share;
    for (const size_t end = segment + member->symbols.size(); segment < end; ++segment) {
      share.results.insert(share.results.end(), {fused.result(2 * segment), fused.result(2 * segment + 1)});
      share.symbols.push_back(fused.symbols[segment]);
    }
    if (member == &m.root) {
      own = std::move(share);
    } else {
      rw.replace(*member, std::move(share));
    }
  }
  return own;
}

}  // namespace

Rules siblings() { return {{"siblings", of<op::SelectTopK>(), merge_siblings}}; }

}  // namespace dg::rules
