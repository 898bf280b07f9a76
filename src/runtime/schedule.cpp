#include "runtime/schedule.hpp"

#include <algorithm>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "runtime/placement.hpp"

namespace dg {
namespace {

using Site = Placement::Site;
using Instructions = std::vector<Instruction*>;

enum class Role : uint8_t { kMain, kBranch, kLoopBody };

std::vector<Dim> host_sizes_of(const Module& module) {
  std::set<Dim, DimOrder> sizes;
  for (const auto& instruction : module.instructions) {
    for (const Dim& symbol : used_symbols(*instruction)) sizes.insert(symbol);
  }
  for (const auto& instruction : module.instructions) {
    for (const Dim& symbol : defined_symbols(*instruction)) sizes.erase(symbol);
  }
  return {sizes.begin(), sizes.end()};
}

// The number of its trips is a size too.
bool holds_loop(const Instruction& instruction) {
  return instruction.as<op::Loop>() != nullptr ||
         std::ranges::any_of(instruction.modules, [](const Module& module) {
           return std::ranges::any_of(module.instructions,
                                      [](const auto& inner) { return holds_loop(*inner); });
         });
}

class Scheduler {
 public:
  Scheduler(Module& module, Role role, StageScope scope, StagedModule& whole)
      : module_(module), role_(role), scope_(scope), whole_(whole) {
    schedule_ = {.module = &module, .outputs = module.outputs};
    if (role == Role::kLoopBody) read_condition();
    placements_ = place_instructions(module, scope, role == Role::kLoopBody ? module.parameters[0] : Value{});
    whole.breaks.insert(whole.breaks.end(), placements_.breaks.begin(), placements_.breaks.end());
    exports_.resize(placements_.last_level + 1);
    exported_.resize(exports_.size());
    by_level_.resize(exports_.size());
    for (const auto& instruction : module.instructions) {
      by_level_[placement(instruction.get()).level].push_back(instruction.get());
      positions_.emplace(instruction.get(), positions_.size());
    }
  }

  Schedule make() && {
    if (role_ == Role::kMain) {
      exports_.back() = schedule_.outputs;
    } else {
      for (const Value& output : schedule_.outputs) export_for(output, placements_.last_level);
    }
    // Backwards, since a stage gives what the later ones turn out to need.
    std::vector<std::optional<std::pair<Stage, StageAction>>> stages(exports_.size());
    for (size_t level = exports_.size(); level-- > 0;) {
      stages[level] = extract_stage(level);
      for (Instruction* control : placed_at(Site::kControl, level)) {
        for (const Value& input : control->inputs) export_for(input, level - 1);
      }
    }
    for (size_t level = 0; level < stages.size(); ++level) {
      add_host_actions(level);
      if (!stages[level]) continue;
      auto& [stage, action] = *stages[level];
      action.stage = whole_.stages.size();
      whole_.stages.push_back(std::move(stage));
      schedule_.actions.emplace_back(std::move(action));
    }
    return std::move(schedule_);
  }

 private:
  void read_condition() {
    const Value condition = schedule_.outputs[0];
    schedule_.outputs.erase(schedule_.outputs.begin());
    if (!op::may_stop_early(module_)) return;
    Instruction& read = module_.append(
        {.op = op::ReadSize{0, 1}, .inputs = {condition}, .origins = condition.instruction->origins});
    read.infer();
    schedule_.goes_on = read.symbols[0];
  }

  const Placement& placement(const Instruction* instruction) const { return placements_.of.at(instruction); }

  Instructions placed_at(Site site, size_t level) const {
    Instructions found = by_level_[level];
    std::erase_if(found, [&](const Instruction* instruction) { return placement(instruction).site != site; });
    return found;
  }

  void put_in_order(Instructions& instructions) const {
    std::ranges::sort(instructions, {},
                      [&](const Instruction* instruction) { return positions_.at(instruction); });
  }

  // The roots, and all that they read through instructions whose site `follows` accepts, each once.
  Instructions with_sources(const Instructions& roots, bool (*follows)(Site)) const {
    Instructions found;
    std::unordered_set<const Instruction*> seen;
    const auto add = [&](Instruction* instruction) {
      if (seen.insert(instruction).second) found.push_back(instruction);
    };
    std::ranges::for_each(roots, add);
    size_t next = 0;
    while (next < found.size()) {
      for (const Value& input : found[next++]->inputs) {
        if (follows(placement(input.instruction).site)) add(input.instruction);
      }
    }
    return found;
  }

  // Makes sure that the value exists as a tensor once the stage of `level` has run.
  void export_for(const Value& value, size_t level) {
    const Placement& own = placement(value.instruction);
    if (own.site != Site::kDevice && own.site != Site::kAnywhere) return;
    if (own.site == Site::kDevice) level = own.level;
    if (exported_[level].insert(value).second) exports_[level].push_back(value);
  }

  Instructions members_of_stage(size_t level) const {
    Instructions roots = placed_at(Site::kDevice, level);
    for (const Value& value : exports_[level]) {
      if (placement(value.instruction).site == Site::kAnywhere) roots.push_back(value.instruction);
    }
    Instructions members = with_sources(roots, [](Site site) { return site == Site::kAnywhere; });
    put_in_order(members);
    return members;
  }

  std::optional<std::pair<Stage, StageAction>> extract_stage(size_t level) {
    const Instructions members = members_of_stage(level);
    if (members.empty() && (role_ != Role::kMain || level != placements_.last_level)) return std::nullopt;
    Stage stage;
    StageAction action{.outputs = exports_[level]};
    std::unordered_map<Value, Value> inside;
    const auto mapped = [&](Values values) {
      for (Value& value : values) {
        if (!inside.contains(value)) {
          const auto* parameter = value.as<op::Parameter>();
          inside[value] =
              stage.module.add_parameter(parameter != nullptr ? parameter->name : "earlier", value.type());
          action.inputs.push_back(value);
          export_for(value, level);
        }
        value = inside[value];
      }
      return values;
    };
    for (const Instruction* instruction : members) {
      const Instruction& copy = append_copy(stage.module, *instruction, mapped(instruction->inputs));
      for (size_t i = 0; i < copy.types.size(); ++i) inside[instruction->result(i)] = copy.result(i);
      action.defines_sizes |= !defined_symbols(copy).empty() || holds_loop(copy);
    }
    stage.module.outputs = mapped(action.outputs);
    stage.host_sizes = host_sizes_of(stage.module);
    return std::pair(std::move(stage), std::move(action));
  }

  void add_host_actions(size_t level) {
    Instructions all =
        with_sources(placed_at(Site::kHost, level), [](Site site) { return site != Site::kParameter; });
    std::ranges::copy(placed_at(Site::kControl, level), std::back_inserter(all));
    put_in_order(all);
    for (Instruction* instruction : all) {
      if (placement(instruction).site != Site::kControl) {
        schedule_.actions.emplace_back(HostAction{instruction});
        continue;
      }
      ControlAction action{instruction, {}};
      const Role role = instruction->as<op::Loop>() != nullptr ? Role::kLoopBody : Role::kBranch;
      for (Module& inner : instruction->modules)
        action.modules.push_back(Scheduler(inner, role, scope_, whole_).make());
      schedule_.actions.emplace_back(std::move(action));
    }
  }

  Module& module_;
  Role role_;
  StageScope scope_;
  StagedModule& whole_;
  Schedule schedule_;
  Placements placements_;
  std::vector<Instructions> by_level_;
  std::unordered_map<const Instruction*, size_t> positions_;  // in the module
  std::vector<Values> exports_;                               // by level
  std::vector<std::unordered_set<Value>> exported_;           // the same, for finding
};

}  // namespace

StagedModule cut_into_stages(Module& module, StageScope scope) {
  StagedModule whole;
  whole.schedule = Scheduler(module, Role::kMain, scope, whole).make();
  return whole;
}

}  // namespace dg
