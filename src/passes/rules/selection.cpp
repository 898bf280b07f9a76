// Turns "keep what passes a mask, then take the best k" into select_topk, which never stores what passes.

#include "ir/ops/selection.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/edit.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rows.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// A topk or a nonzero that chooses among the elements that an earlier nonzero has selected.
struct SecondChoice {
  Rows criterion;   // the keys, or the mask
  Value choice;     // its indices among the selected
  Value positions;  // of the selected, in the first mask

  Value first_mask() const { return positions.input(0); }
};

std::optional<SecondChoice> as_second_choice(const Graph& graph, const Instruction& instruction) {
  const auto* topk = instruction.as<op::TopK>();
  const Rows criterion = {instruction.inputs[0], topk != nullptr ? topk->axis : 0};
  const Dim count = graph.current(criterion.value.dim(criterion.axis));
  if (!count.is_symbol() || graph.current(criterion.value.count()) != count) return std::nullopt;
  const Instruction* first = graph.definer(count);
  if (first == nullptr || !is_one_of<op::NonZero>(*first)) return std::nullopt;
  return SecondChoice{criterion, instruction.results().back(), first->result()};
}

// The value that `picked` holds some of the elements of. Positions that a later mask has chosen among are
// already in the form that `gather_at_source` wants, and must not be taken apart again.
Value picked_from(Value picked) {
  for (int steps = 0; steps < kFarthestBack; ++steps) {
    if (!op::is_view(picked.instruction->op) && picked.as<op::Gather>() == nullptr) break;
    const Values& inputs = picked.instruction->inputs;
    if (inputs.size() == 2 && inputs[0].as<op::NonZero>() != nullptr &&
        inputs[1].as<op::NonZero>() != nullptr)
      break;
    picked = inputs[0];
  }
  return picked;
}

// Picks from `replacement` as `picked` does from `source`.
Value pick_alike(Rewriter& rw, Value picked, Value source, Value replacement) {
  if (picked == source) return replacement;
  Values inputs = picked.instruction->inputs;
  inputs[0] = pick_alike(rw, inputs[0], source, replacement);
  return rw.rebuild(*picked.instruction, picked.instruction->op, inputs);
}

// x[mask][choice] is x[positions[choice]], which does not need x[mask].
template <Operator Chooser>
Rewrite gather_at_source(Rewriter& rw, const Match& m) {
  const auto& gather = *m.root.as<op::Gather>();
  const Value choice = picked_from(m.input(1));
  if (choice.as<Chooser>() == nullptr) return decline();
  const std::optional<SecondChoice> second = as_second_choice(rw.graph, *choice.instruction);
  if (!second || second->choice != choice || gather.batch != 0) return decline();
  const Value positions = second->positions;
  if (m.root.inputs == Values{positions, choice}) return decline();
  if (m.input(0).dim(gather.axis) != positions.dim(0))
    return decline("the tensor may not be as long as the keys");
  const RowTrace trace({m.input(0), gather.axis});
  if (std::ranges::any_of(trace.leaves(), [&](Rows leaf) { return leaf.value != positions; })) {
    return decline("its rows do not follow from the selected positions alone");
  }
  return trace.replay_gather(rw, m.root, [&](Rows) {
    return rw.flatten(pick_alike(rw, m.input(1), choice, rw.gather(positions, choice)));
  });
}

// The criterion for all elements of the first mask; null if it cannot safely be computed for them.
Value criterion_of_all(Rewriter& rw, const SecondChoice& second) {
  const Dim length = second.first_mask().dim(0);
  const RowTrace trace(second.criterion);
  if (trace.leaves() != std::vector<Rows>{{second.positions, 0}} || trace.has_step(can_fault)) return {};
  return rw.flatten(trace.replay(rw, length, [&](Rows) { return rw.add(op::Iota{length}); }));
}

// Whether all that is made from `value` ends in the instructions `ends`.
bool feeds_only(const Graph& graph, Value value, std::unordered_set<const Instruction*> ends) {
  Values open = {value};
  while (!open.empty()) {
    const Value next = open.back();
    open.pop_back();
    for (const Instruction* user : graph.users(next)) {
      if (!ends.insert(user).second) continue;
      if (user == nullptr || user->types.size() != 1 || !defined_symbols(*user).empty()) return false;
      open.push_back(user->result());
    }
  }
  return true;
}

// Why the two choices cannot be made as one; empty if they can.
std::string_view obstacle_to_fusing(const Graph& graph, const SecondChoice& second) {
  const std::vector<Instruction*> gathers = graph.users(second.choice);
  const auto gathers_positions = [&](const Instruction* user) {
    return user != nullptr && is_one_of<op::Gather>(*user) && user->inputs[0] == second.positions;
  };
  if (!std::ranges::all_of(gathers, gathers_positions))
    return "the indices among the selected have other users";
  std::unordered_set<const Instruction*> ends(gathers.begin(), gathers.end());
  ends.insert(second.choice.instruction);
  return feeds_only(graph, second.positions, ends) ? "" : "the selected elements have other users";
}

bool depends_on(const Graph& graph, const Instruction& instruction, Value value) {
  // What the value is made from cannot depend on it. Knowing the nearest of those mostly ends the search
  // soon.
  std::unordered_set<const Instruction*> seen;
  std::vector<const Instruction*> open = {value.instruction};
  const auto open_sources = [&](const Instruction* user) {
    for (const Instruction* source : graph.sources(*user)) {
      if (seen.insert(source).second) open.push_back(source);
    }
  };
  for (size_t i = 0; i < open.size() && i < kFarthestBack; ++i) open_sources(open[i]);
  open = {&instruction};
  for (size_t i = 0; i < open.size() && !seen.contains(value.instruction); ++i) open_sources(open[i]);
  return seen.contains(value.instruction);
}

Rewrite select_topk(Rewriter& rw, const Match& m) {
  const auto& topk = *m.root.as<op::TopK>();
  const std::optional<SecondChoice> second = as_second_choice(rw.graph, m.root);
  if (!second) return decline("it does not rank the elements that a mask selected");
  if (const std::string_view obstacle = obstacle_to_fusing(rw.graph, *second); !obstacle.empty())
    return decline(obstacle);
  const Dim count = second->positions.dim(0);
  const Dim limit = substitute(topk.k, count, second->first_mask().dim(0));
  if (limit != topk.k && !provably_equal(topk.k, min(limit, count))) return decline("k is not min(K, n)");
  const Value keys = criterion_of_all(rw, *second);
  if (!keys) return decline("the keys cannot be computed for the elements that the mask rejects");
  rw.absorb(*second->positions.instruction);
  Instruction& fused =
      rw.add_instruction(op::SelectTopK{{limit}, topk.largest}, {second->first_mask(), keys});
  if (depends_on(rw.graph, fused, second->positions)) return decline("the keys or K depend on the selection");

  // A fixed k may exceed the count, and then the topk's own check fails.
  const Dim k = substitute(topk.k, count, fused.symbols[0]);
  const auto result = [&](size_t index) {
    return rw.reshape(rw.slice(fused.result(index), 0, 0, k), with_axis(m.result().shape(), topk.axis, k));
  };
  for (Instruction* gather : rw.graph.users(second->choice)) rw.replace(*gather, result(1));
  rw.replace(*second->positions.instruction, {{Value()}, fused.symbols});
  return Values{result(0), Value()};
}

// Two masks in a row need one compaction. The first goes too unless its count is used.
Rewrite merge_masks(Rewriter& rw, const Match& m) {
  const std::optional<SecondChoice> second = as_second_choice(rw.graph, m.root);
  if (!second) return decline();
  if (const std::string_view obstacle = obstacle_to_fusing(rw.graph, *second); !obstacle.empty())
    return decline(obstacle);
  if (RowTrace(second->criterion).has_step(is_one_of<op::Reduce>)) {
    return decline("the second mask is too much work for the rows that the first rejects");
  }
  const Value mask = criterion_of_all(rw, *second);
  if (!mask) return decline("the second mask cannot be computed for the elements that the first rejects");
  rw.absorb(*second->positions.instruction);
  const Instruction& merged =
      rw.add_instruction(op::NonZero{}, {rw.apply(Fn::kAnd, {second->first_mask(), mask})});
  for (Instruction* gather : rw.graph.users(second->choice)) rw.replace(*gather, merged.result());
  return {{Value()}, merged.symbols};
}

}  // namespace

Rules masks() {
  return {{"mask_gather", of<op::Gather>(), gather_at_source<op::NonZero>},
          {"merge_masks", of<op::NonZero>(), merge_masks}};
}

Rules selection() {
  return {{"topk_gather", of<op::Gather>(), gather_at_source<op::TopK>},
          {"select_topk", of<op::TopK>(), select_topk}};
}

}  // namespace dg::rules
