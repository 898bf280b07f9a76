#include "fusion/fusion.hpp"

#include <algorithm>

#include "fusion/plan.hpp"
#include "ir/ops/control.hpp"

namespace dg {
namespace {

void number_instructions(Module& module, size_t& next) {
  for (const auto& instruction : module.instructions) {
    instruction->position = next += 2;  // with room for one more before it
    for (Module& inner : instruction->modules) number_instructions(inner, next);
  }
}

void fuse_numbered(Module& module, const FusionCosts& costs, const FusionOptions& options,
                   bool is_body = false) {
  for (const auto& instruction : module.instructions) {
    if (instruction->as<op::Loop>() != nullptr)
      fusion::fuse_body(*instruction, [&](Module& body) { fuse_numbered(body, costs, options, true); });
    if (instruction->as<op::If>() == nullptr) continue;
    for (Module& branch : instruction->modules) fuse_numbered(branch, costs, options);
  }
  {
    fusion::Plan plan(module, costs, options);
    plan.is_body = is_body;
    fusion::group_rows(plan);
    fusion::group_contractions(plan);
    fusion::choose_inlined(plan);
    fusion::outline(plan);
  }
  if (options.siblings) fusion::join_siblings(module, costs, is_body);
  if (options.shared_launches && costs.launch_elements > 0) fusion::share_launches(module, costs);
}

}  // namespace

FusionOptions FusionOptions::from(const std::vector<std::string>& disabled, bool stores_everything) {
  const auto allows = [&](std::string_view name) { return std::ranges::count(disabled, name) == 0; };
  return {.inlining = !stores_everything,
          .epilogues = !stores_everything && allows("epilogue") && allows(kNames[0]) && allows(kNames[1]),
          .rows = !stores_everything && allows(kNames[2]),
          .shared_launches = allows(kNames[3]),
          .siblings = allows("segments") && allows("siblings")};
}

void fuse(Module& module, const FusionCosts& costs, const FusionOptions& options) {
  size_t next = 0;
  number_instructions(module, next);
  fuse_numbered(module, costs, options);
}

}  // namespace dg
