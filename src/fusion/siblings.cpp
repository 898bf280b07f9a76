// The same selection for each of many classes or levels takes one launch.

#include <algorithm>
#include <optional>

#include "fusion/joiner.hpp"
#include "fusion/plan.hpp"
#include "ir/ops/reduction.hpp"

namespace dg::fusion {

namespace {

// What siblings have in common: the hero's operator and, for rows, its axes and shape.
using Family = std::tuple<std::string_view, std::vector<int64_t>, Shape>;

std::optional<Family> family_of(const Instruction& instruction, const FusionCosts& costs, bool is_body) {
  using Kind = op::Fusion::Kind;
  const auto* fusion = instruction.as<op::Fusion>();
  if (fusion == nullptr || (fusion->kind != Kind::kInput && fusion->kind != Kind::kRow)) return {};
  const Instruction& hero = op::hero_of(instruction);
  if (fusion->kind == Kind::kInput)
    return costs.takes_siblings(hero) ? std::optional(Family(hero.op.name(), {}, {})) : std::nullopt;
  // Branches cost each trip more than one longer kernel does, as in the two directions of a recurrent layer.
  constexpr int64_t kLaunchesOfSharedRows = 16;
  const Value rows = hero.inputs[0];
  if (!is_body || costs.launch_elements == 0 || costs.fit_of(hero) != FusionCosts::RowFit::kAnyPasses ||
      typical(rows.count()) > kLaunchesOfSharedRows * costs.launch_elements)
    return {};
  const auto& axes = hero.as<op::Reduce>()->axes;
  return Family(hero.op.name(), {axes.begin(), axes.end()}, rows.shape());
}

}  // namespace

// Siblings have equally many of any family on the longest path to them, so none can depend on another.
void join_siblings(Module& module, const FusionCosts& costs, bool is_body) {
  const auto family = [&](const auto& instruction) { return family_of(*instruction, costs, is_body); };
  if (std::ranges::count_if(module.instructions, [&](const auto& one) { return family(one).has_value(); }) <
      2)
    return;
  const Dependencies dependencies(module);
  absl::flat_hash_map<const Instruction*, size_t> rounds;
  std::vector<Instructions> siblings;
  // By round, family and guards.
  absl::flat_hash_map<std::tuple<size_t, Family, size_t, size_t>, size_t> places;
  for (const auto& instruction : module.instructions) {
    size_t round = 0;
    for (const Instruction* source : dependencies.sources(*instruction))
      round = std::max(round, rounds.at(source));
    if (const std::optional<Family> own = family(instruction)) {
      const auto [place, is_new] = places.try_emplace(
          {round++, *own, dependencies.guard(*instruction), dependencies.guard_after(*instruction)},
          siblings.size());
      if (is_new) siblings.emplace_back();
      siblings[place->second].push_back(instruction.get());
      // A thread has registers for the rows of two.
      if (!is_new && instruction->as<op::Fusion>()->kind == op::Fusion::Kind::kRow) places.erase(place);
    }
    rounds[instruction.get()] = round;
  }
  Joiner joiner(module);
  for (const Instructions& fusions : siblings) joiner.join({fusions.rbegin(), fusions.rend()});
  joiner.finish();
}

}  // namespace dg::fusion
