// Gives each contraction the views that it reads in place, and its epilogue.

#include <algorithm>
#include <map>

#include "fusion/plan.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"

namespace dg::fusion {
namespace {

// A kernel repeats its epilogue's code for each of a thread's sums.
constexpr size_t kLongestEpilogue = 32;

// Whether it takes the first or the second of each pair of a row's sums, as a gate does.
bool picks_of_pairs(const Instruction& user, const Instruction& hero) {
  const auto* slice = user.as<op::Slice>();
  if (slice == nullptr) return false;
  const Value pairs = user.inputs[0];
  const auto* conv = hero.as<op::Conv>();
  return slice->axis == pairs.rank() - 1 && pairs.shape().back() == 2 && slice->count == 1 &&
         slice->start.is_constant() && conv == nullptr && floor_mod(hero.types[0].shape.back(), 2) == 0;
}

class EpilogueGrower {
 public:
  EpilogueGrower(Plan& plan, const Instruction& hero) : plan_(plan), hero_(hero) {
    add(hero, false);
    while (!waiting_.empty() && !is_output_ && chain_.size() <= kLongestEpilogue) {
      const Instruction& user = *waiting_.extract(waiting_.begin()).mapped();
      const std::optional<bool> paired = pairing_of(user);
      if (!paired) break;
      add(user, *paired);
    }
  }

  // It ends where a single value is left to store: as late as possible, unless an earlier one is narrower
  // and the users can as well do the rest.
  Instructions members() const {
    const auto bytes = [&](size_t end) {
      return size_of(chain_[end]->types[0].dtype) * (is_paired_.at(chain_[end]) ? 1 : 2);
    };
    size_t best = ends_.back();
    if (!must_be_stored(*chain_[best]))
      best = *std::ranges::min_element(ends_.rbegin(), ends_.rend(), {}, bytes);
    return {chain_.begin(), chain_.begin() + best + 1};
  }

 private:
  void add(const Instruction& member, bool is_paired) {
    open_reads_ -= std::ranges::count_if(member.inputs,
                                         [&](Value input) { return is_paired_.contains(input.instruction); });
    if (open_reads_ == 0) ends_.push_back(chain_.size());
    chain_.push_back(&member);
    is_paired_[&member] = is_paired;
    for (const Instruction* user : plan_.users_of(member.result())) {
      ++open_reads_;
      is_output_ |= user == nullptr;
      if (user != nullptr) waiting_.emplace(user->position, user);
    }
  }

  // Empty if it cannot join; otherwise whether each of its elements stands for a pair of sums.
  std::optional<bool> pairing_of(const Instruction& user) const {
    if (plan_.owners.contains(&user) || !plan_.costs.inlines(user)) return std::nullopt;
    if (picks_of_pairs(user, hero_) && !is_paired_.at(user.inputs[0].instruction)) return true;
    const bool reshapes = user.as<op::Reshape>() != nullptr;
    if ((!reshapes && user.op.form() != Form::kElementwise) || can_fault(user)) return std::nullopt;
    std::optional<bool> paired;
    for (const Value& input : user.inputs) {
      const auto found = is_paired_.find(input.instruction);
      if (found == is_paired_.end()) continue;
      if ((!reshapes && input.shape() != user.types[0].shape) ||
          paired.value_or(found->second) != found->second)
        return std::nullopt;
      paired = found->second;
    }
    return paired;
  }

  bool must_be_stored(const Instruction& end) const {
    return std::ranges::any_of(plan_.users_of(end.result()), [](const Instruction* user) {
      return user != nullptr && user->op.form() == Form::kContraction;
    });
  }

  Plan& plan_;
  const Instruction& hero_;
  Instructions chain_;
  absl::flat_hash_map<const Instruction*, bool> is_paired_;
  std::map<size_t, const Instruction*> waiting_;  // by position
  std::vector<size_t> ends_;                      // in the chain
  int64_t open_reads_ = 0;
  bool is_output_ = false;
};

// The hero, and the transposes and reshapes after it through which it can write.
Instructions with_result_views(Plan& plan, const Instruction& hero) {
  Instructions chain = {&hero};
  size_t kept = 1;
  while (plan.users_of(chain.back()->result()).size() == 1) {
    const Instruction* user = plan.users_of(chain.back()->result())[0];
    if (user == nullptr || (user->as<op::Transpose>() == nullptr && user->as<op::Reshape>() == nullptr))
      break;
    chain.push_back(user);
    const std::optional<Layout> layout = layout_within(hero.result(), user->result());
    if (layout && plan.costs.writes_in_place(hero, *layout)) kept = chain.size();
  }
  chain.resize(kept);
  return chain;
}

// The views through which it reads that input where it lies; reshapes alone always qualify.
void add_operand_views(Plan& plan, const Instruction& hero, size_t position, Instructions& views) {
  const Value operand = hero.inputs[position];
  const auto [source, layout] = view_of(operand);
  const bool is_stored = plan.owners.contains(source.instruction) || !plan.costs.inlines(*source.instruction);
  // A part of what is yet to be computed is better computed alone.
  if (!layout || (!is_stored && typical(source.count()) > typical(operand.count())) ||
      !plan.costs.reads_in_place(hero, position, *layout)) {
    return;
  }
  // An earlier contraction may write through some of these views, and then they are not there to read.
  Instructions chain;
  for (Value value = operand; value != source; value = value.input(0)) {
    if (plan.owners.contains(value.instruction)) return;
    chain.push_back(value.instruction);
  }
  views.insert(views.end(), chain.begin(), chain.end());
}

}  // namespace

void group_contractions(Plan& plan) {
  Instructions heroes;
  for (const auto& instruction : plan.module.instructions) {
    if (instruction->op.form() == Form::kContraction) heroes.push_back(instruction.get());
  }
  // Of two that meet in a sum, the one that ends later takes the sum, and the other runs beside it.
  std::ranges::stable_sort(heroes, std::greater(),
                           [&](const Instruction* hero) { return plan.dependencies.depth(*hero); });
  const size_t first = plan.groups.size();
  for (const Instruction* hero : heroes) {
    Group group{op::Fusion::Kind::kContraction, hero, {hero}};
    if (plan.options.epilogues) {
      group.owned = plan.costs.takes_epilogue(*hero) ? EpilogueGrower(plan, *hero).members()
                                                     : with_result_views(plan, *hero);
    }
    // A reshape costs its users nothing, and they may read through it.
    while (group.owned.back()->as<op::Reshape>() != nullptr) group.owned.pop_back();
    group.results = {group.owned.back()->result()};
    plan.add(std::move(group));
  }
  for (size_t i = first; i < plan.groups.size() && plan.options.inlining; ++i) {
    Group& group = plan.groups[i];
    const Traits traits = group.hero->traits();
    for (size_t position = 0; position < traits.reads.size(); ++position) {
      if (traits.reads[position].from == Read::From::kMemory)
        add_operand_views(plan, *group.hero, position, group.copied);
    }
    if (const Value weights = group.hero->inputs[1];
        weights.as<op::Dequantize>() != nullptr && plan.costs.reads_packed(*group.hero))
      group.copied.push_back(weights.instruction);
    group.members.insert(group.copied.begin(), group.copied.end());
  }
}

void round_once(Module& region) {
  // What stands in f32 for the half values on the way from the sums to the result.
  absl::flat_hash_map<Value, Value> unrounded;
  std::vector<Instruction*> instructions;
  for (const auto& instruction : region.instructions) instructions.push_back(instruction.get());
  const auto append = [&](const Instruction& original, const Op& op, Values inputs) {
    Instruction& added = region.append(
        {.op = op, .inputs = std::move(inputs), .origins = original.origins, .position = original.position});
    added.infer();
    return added.result();
  };
  for (Instruction* instruction : instructions) {
    const Value result = instruction->result();
    const auto is_unrounded = [&](Value input) { return unrounded.contains(input); };
    Values inputs = instruction->inputs;
    Op op = instruction->op;
    if (sums_of(op) != nullptr && is_half(result.dtype()) && result != region.outputs[0]) {
      op = op.with_flag("widen", true);
    } else if (std::ranges::none_of(inputs, is_unrounded)) {
      continue;
    } else if (op.as<op::Convert>() != nullptr) {
      instruction->inputs = {unrounded.at(inputs[0])};
      continue;
    } else if (is_half(result.dtype()) && op.as<op::Bitcast>() == nullptr) {
      for (Value& input : inputs) {
        if (is_half(input.dtype()))
          input = is_unrounded(input) ? unrounded.at(input) : append(*instruction, op::Convert{}, {input});
      }
    } else {
      continue;
    }
    unrounded[result] = append(*instruction, op, std::move(inputs));
    instruction->op = op::Convert{result.dtype()};
    instruction->inputs = {unrounded[result]};
  }
  if (unrounded.empty()) return;
  const auto skip_idle_conversions = [](Values& values) {
    for (Value& value : values) {
      if (value.as<op::Convert>() != nullptr && value.dtype() == value.input(0).dtype())
        value = value.input(0);
    }
  };
  for (const auto& instruction : region.instructions) skip_idle_conversions(instruction->inputs);
  skip_idle_conversions(region.outputs);
  tidy(region);
}

}  // namespace dg::fusion
