#include "targets/gpu/lowering/row_passes.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/ops/movement.hpp"
#include "ir/ops/reduction.hpp"

namespace dg::gpu {
namespace {

struct Facts {
  size_t reductions_behind = 0;  // the most on any path
  bool is_of_row = false;        // it has one element for each row
};

std::unordered_map<const Instruction*, Facts> facts_of(const Module& region) {
  std::unordered_map<const Instruction*, Facts> all;
  for (const auto& instruction : region.instructions) {
    Facts own;
    for (const Value& input : instruction->inputs) {
      const Facts& given = all[input.instruction];
      own.reductions_behind = std::max(own.reductions_behind, given.reductions_behind);
      own.is_of_row |= given.is_of_row && (instruction->as<op::Reshape>() != nullptr ||
                                           input.shape() == instruction->types[0].shape);
    }
    all[instruction.get()] =
        instruction->as<op::Reduce>() != nullptr ? Facts{own.reductions_behind + 1, true} : own;
  }
  return all;
}

// Finds, for each pass, the values at the row's own positions that a later one would compute again.
class KeepFinder {
 public:
  KeepFinder(const Module& region, std::vector<RowPass>& passes, bool loads_early)
      : facts_(facts_of(region)), passes_(passes), loads_early_(loads_early) {
    for (size_t pass = 0; pass < passes.size(); ++pass) {
      for (const Instruction* reduction : passes[pass].reductions) need(reduction->inputs[0], pass);
      for (const size_t result : passes[pass].stores) need(region.outputs[result], pass);
    }
  }

  int64_t most_alive() const {
    int64_t most = 0;
    for (size_t pass = 0; pass < passes_.size(); ++pass) {
      most = std::max(most, std::ranges::count_if(last_passes_, [&](const auto& kept) {
                        return first_passes_.at(kept.first) <= pass && pass < kept.second;
                      }));
    }
    return most;
  }

 private:
  void need(Value value, size_t pass) {
    const Instruction& maker = *value.instruction;
    const bool is_spread = maker.as<op::Broadcast>() != nullptr || maker.op.form() == Form::kSource;
    const bool needs_reduction = facts_[&maker].reductions_behind > 0;
    if (value.rank() == 0 || facts_[&maker].is_of_row || (is_spread && (needs_reduction || !loads_early_)))
      return;
    const bool goes_on = maker.op.form() == Form::kElementwise || maker.as<op::Reshape>() != nullptr;
    const auto [first, is_new] =
        first_passes_.try_emplace(value, loads_early_ && !needs_reduction ? 0 : pass);
    const size_t own = first->second;
    if (own < pass) {
      if (!last_passes_.contains(value)) passes_[own].keeps.push_back(value);
      last_passes_[value] = pass;
    }
    if (!is_new || !goes_on) return;
    for (const Value& input : maker.inputs) need(input, own);
  }

  std::unordered_map<const Instruction*, Facts> facts_;
  std::vector<RowPass>& passes_;
  bool loads_early_;
  std::unordered_map<Value, size_t> first_passes_, last_passes_;
};

std::vector<RowPass> with_stores_apart(const std::vector<RowPass>& passes) {
  std::vector<RowPass> apart;
  for (const RowPass& pass : passes) {
    if (!pass.reductions.empty()) apart.push_back({.reductions = pass.reductions});
    if (!pass.stores.empty()) apart.push_back({.stores = pass.stores});
  }
  return apart;
}

}  // namespace

RowPasses::RowPasses(const Module& region) : region_(region) {
  constexpr int64_t kMostUnrolled = 48;
  const auto facts = facts_of(region);
  const auto pass_after = [&](size_t reductions) -> RowPass& {
    passes.resize(std::max(passes.size(), reductions + 1));
    return passes[reductions];
  };
  int64_t operations = 0;
  bool has_halves = false, has_positions = false;
  for (const auto& instruction : region.instructions) {
    if (const auto* reduce = instruction->as<op::Reduce>()) {
      pass_after(facts.at(instruction.get()).reductions_behind - 1).reductions.push_back(instruction.get());
      has_positions |= reduce->kind >= Reduction::kArgMin;
    }
    operations += instruction->inputs.empty() || op::is_view(instruction->op) ? 0 : 1;
    has_halves |= size_of(instruction->types[0].dtype) <= 2;
  }
  for (size_t i = 0; i < region.outputs.size(); ++i) {
    const Facts& own = facts.at(region.outputs[i].instruction);
    (own.is_of_row ? row_results : pass_after(own.reductions_behind).stores).push_back(i);
  }
  std::vector<RowPass> apart = with_stores_apart(passes);
  const KeepFinder finder(region, apart, false);
  std::set<int64_t> sizes;
  for (const RowPass& pass : apart) {
    for (const Value& kept : pass.keeps) sizes.insert(static_cast<int64_t>(size_of(kept.dtype())));
  }
  work = {.widest = has_positions ? 2
                    : has_halves  ? 8
                                  : 4,
          .held_values = finder.most_alive(),
          .held_bytes = sizes.size() == 1 ? *sizes.begin() : 0,
          .is_heavy = operations > kMostUnrolled};
}

std::vector<RowPass> RowPasses::held(bool loads_early) const {
  std::vector<RowPass> apart = with_stores_apart(passes);
  const KeepFinder finder(region_, apart, loads_early);
  return apart;
}

Values RowPasses::row_operands() const {
  std::unordered_set<const Instruction*> after_totals;
  std::unordered_set<Value> in_results;
  for (const auto& instruction : region_.instructions) {
    const auto follows = [&](Value input) { return after_totals.contains(input.instruction); };
    if (instruction->as<op::Reduce>() != nullptr || std::ranges::any_of(instruction->inputs, follows))
      after_totals.insert(instruction.get());
  }
  Values open, operands;
  for (const size_t number : row_results) open.push_back(region_.outputs[number]);
  while (!open.empty()) {
    const Value next = open.back();
    open.pop_back();
    if (next.rank() == 0 || !in_results.insert(next).second) continue;
    if (!after_totals.contains(next.instruction)) {
      operands.push_back(next);
    } else if (next.instruction->op.form() == Form::kElementwise || next.as<op::Reshape>() != nullptr) {
      open.insert(open.end(), next.instruction->inputs.begin(), next.instruction->inputs.end());
    }
  }
  return operands;
}

}  // namespace dg::gpu
