// The same selection for each of many classes or levels takes one launch.

#include <algorithm>
#include <map>

#include "fusion/joiner.hpp"
#include "fusion/plan.hpp"

namespace dg::fusion {

// Siblings have equally many selections on the longest path to them, so none can depend on another.
void join_siblings(Module& module, const FusionCosts& costs) {
  const auto is_selection = [&](const auto& instruction) {
    const auto* fusion = instruction->template as<op::Fusion>();
    return fusion != nullptr && fusion->kind == op::Fusion::Kind::kInput &&
           costs.takes_siblings(op::hero_of(*instruction));
  };
  if (std::ranges::count_if(module.instructions, is_selection) < 2) return;
  const Dependencies dependencies(module);
  absl::flat_hash_map<const Instruction*, size_t> rounds;
  std::map<std::tuple<size_t, std::string_view, size_t, size_t>, Instructions>
      siblings;  // by round, kind and guards
  for (const auto& instruction : module.instructions) {
    size_t round = 0;
    for (const Instruction* source : dependencies.sources(*instruction))
      round = std::max(round, rounds.at(source));
    if (is_selection(instruction))
      siblings[{round++, op::hero_of(*instruction).op.name(), dependencies.guard(*instruction),
                dependencies.guard_after(*instruction)}]
          .push_back(instruction.get());
    rounds[instruction.get()] = round;
  }
  Joiner joiner(module);
  for (const auto& [key, fusions] : siblings) joiner.join({fusions.rbegin(), fusions.rend()});
  joiner.finish();
}

}  // namespace dg::fusion
