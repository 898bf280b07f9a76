#include "runtime/wait_causes.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "ir/edit.hpp"

namespace dg {
namespace {

// The nodes of a stage that define one of `wanted` or, if none does, any size. Of many, it names the last
// few.
std::string definers_text(const Stage& stage, const DimSet& wanted) {
  constexpr size_t kMostNamed = 3;
  std::vector<std::string> all;
  std::vector<std::string> places;
  for (const auto& instruction : stage.module.instructions) {
    const std::vector<Dim> symbols = defined_symbols(*instruction);
    if (symbols.empty() || std::ranges::count(places, instruction->place()) > 0) continue;
    all.push_back(instruction->place());
    if (std::ranges::any_of(symbols, [&](const Dim& symbol) { return wanted.contains(symbol); }))
      places.push_back(all.back());
  }
  if (places.empty()) places = std::move(all);
  if (places.size() <= kMostNamed) return join(places);
  return cat(join(std::span(places).last(kMostNamed)), " and ", places.size() - kMostNamed, " earlier nodes");
}

std::string cause_of_wait(const StagedModule& staged, const Schedule& schedule, size_t position,
                          const Instruction* owner) {
  const Stage& stage = staged.stages[std::get<StageAction>(schedule.actions[position]).stage];
  const auto needs = [&](const std::vector<Dim>& symbols) {
    return cat("what ", definers_text(stage, to_dim_set(symbols)), " found");
  };
  const std::string inside = owner != nullptr ? cat("Inside ", owner->place(), ": ") : "";
  for (const auto& action : std::span(schedule.actions).subspan(position + 1)) {
    if (const auto* control = std::get_if<ControlAction>(&action)) {
      return cat(inside, "the host drives ", control->instruction->place(), ", and needs ",
                 needs(used_symbols(*control->instruction)));
    }
    if (const auto* next = std::get_if<StageAction>(&action))
      return cat(inside, "the next stage is sized by ", needs(staged.stages[next->stage].host_sizes));
  }
  if (!schedule.goes_on.is_constant()) return cat(inside, "the host reads whether the loop goes on");
  return cat(inside, "the host collects results that are sized by ", needs({}));
}

void add_wait_causes(const StagedModule& staged, const Schedule& schedule, const Instruction* owner,
                     std::vector<std::string>& causes) {
  for (size_t i = 0; i < schedule.actions.size(); ++i) {
    if (const auto* control = std::get_if<ControlAction>(&schedule.actions[i])) {
      for (const Schedule& inner : control->modules)
        add_wait_causes(staged, inner, control->instruction, causes);
    }
    const auto* action = std::get_if<StageAction>(&schedule.actions[i]);
    const bool is_final = owner == nullptr && i + 1 == schedule.actions.size();
    if (action != nullptr && action->defines_sizes && !is_final)
      causes[action->stage] = cause_of_wait(staged, schedule, i, owner);
  }
}

}  // namespace

std::vector<std::string> wait_causes(const StagedModule& staged) {
  std::vector<std::string> causes(staged.stages.size());
  add_wait_causes(staged, staged.schedule, nullptr, causes);
  return causes;
}

}  // namespace dg
