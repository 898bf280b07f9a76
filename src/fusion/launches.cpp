// Small loops that do not depend on each other share one launch, as the five levels of a pyramid do. Each
// loop waits until a kernel needs it, and then goes in the last wave that its users allow.

#include <algorithm>
#include <map>

#include "fusion/plan.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"

namespace dg::fusion {
namespace {

// A longer loop fills the GPU alone, and sharing a launch would only delay its users.
constexpr int64_t kLaunchesOfSharedWork = 4;
constexpr size_t kMostSharedLoops = 48;
constexpr size_t kMostSharedInputs = 96;

bool is_loop(const Instruction& instruction) {
  const auto* fusion = instruction.as<op::Fusion>();
  return fusion != nullptr && fusion->kind == op::Fusion::Kind::kLoop;
}

class LaunchSharer {
 public:
  LaunchSharer(Module& module, const FusionCosts& costs)
      : module_(module), costs_(costs), dependencies_(module) {
    for (const auto& instruction : module.instructions) {
      if (is_loop(*instruction)) {
        numbers_[instruction.get()] = loops_.size();
        loops_.push_back(instruction.get());
      } else if (instruction->as<op::Check>() == nullptr && instruction->as<op::Reshape>() == nullptr) {
        launch(dependencies_.sources(*instruction));
      }
    }
    launch(loops_);
    replace_instructions();
  }

 private:
  using Waves = std::map<size_t, size_t, std::greater<>>;  // of each loop, counted from the last

  void wait_for(const Instruction* source, size_t wave, Waves& waves) const {
    if (source->as<op::Reshape>() != nullptr) {
      for (const Instruction* earlier : dependencies_.sources(*source)) wait_for(earlier, wave, waves);
    } else if (const auto found = numbers_.find(source); found != numbers_.end()) {
      waves[found->second] = std::max(waves[found->second], wave);
    }
  }

  bool is_small(const Instruction& loop) const {
    return std::ranges::all_of(loop.types, [&](const TensorType& type) {
      return typical(type.count()) <= kLaunchesOfSharedWork * costs_.launch_elements;
    });
  }

  void launch(const Instructions& wanted) {
    Waves waves;
    for (const Instruction* source : wanted) wait_for(source, 0, waves);
    std::map<std::pair<size_t, size_t>, Instructions> peers;  // by wave and guard
    for (const auto& [number, wave] : waves) {
      const Instruction& loop = *loops_[number];
      numbers_.erase(&loop);
      for (const Instruction* source : dependencies_.sources(loop)) wait_for(source, wave + 1, waves);
      if (is_small(loop)) peers[{wave, dependencies_.guard(loop)}].push_back(&loop);
    }
    for (auto& [key, loops] : peers) {
      while (!loops.empty()) merge_last(loops);
    }
  }

  // Takes as many from the end, where the earliest are, as one kernel has room for.
  void merge_last(Instructions& loops) {
    Instruction merged{.op = op::Fusion{}};
    Module& region = merged.modules.emplace_back();
    absl::flat_hash_map<Value, Value> parameters;
    Instructions taken;
    for (; !loops.empty() && taken.size() < kMostSharedLoops && parameters.size() < kMostSharedInputs;
         loops.pop_back()) {
      for (const Value& input : taken.emplace_back(loops.back())->inputs) {
        if (parameters.contains(input)) continue;
        parameters[input] = region.add_parameter("", input.type());
        merged.inputs.push_back(input);
      }
    }
    if (taken.size() == 1) return;
    Values results;
    for (const Instruction* loop : taken) {
      Values arguments;
      for (const Value& input : loop->inputs) arguments.push_back(parameters.at(input));
      std::ranges::copy(inline_module(region, loop->modules[0], arguments),
                        std::back_inserter(region.outputs));
      std::ranges::copy(loop->results(), std::back_inserter(results));
      std::ranges::copy(loop->types, std::back_inserter(merged.types));
      merge_origins(merged.origins, loop->origins);
      merged.position = std::max(merged.position, loop->position);
      merged_.insert(loop);
    }
    const Instruction& added = *added_.emplace_back(std::make_unique<Instruction>(std::move(merged)));
    for (size_t i = 0; i < results.size(); ++i) replacements_[results[i]] = added.result(i);
  }

  void replace_instructions() {
    if (added_.empty()) return;
    const auto replace = [&](Values& values) {
      for (Value& value : values) {
        if (const auto found = replacements_.find(value); found != replacements_.end()) value = found->second;
      }
    };
    std::ranges::move(added_, std::back_inserter(module_.instructions));
    for (const auto& instruction : module_.instructions) replace(instruction->inputs);
    replace(module_.outputs);
    std::erase_if(module_.instructions, [&](const auto& old) { return merged_.contains(old.get()); });
    std::ranges::stable_sort(module_.instructions, {},
                             [](const auto& instruction) { return instruction->position; });
    reorder(module_);
  }

  Module& module_;
  const FusionCosts& costs_;
  Dependencies dependencies_;
  Instructions loops_;
  absl::flat_hash_map<const Instruction*, size_t> numbers_;  // of the loops that still wait
  std::vector<std::unique_ptr<Instruction>> added_;
  absl::flat_hash_set<const Instruction*> merged_;
  absl::flat_hash_map<Value, Value> replacements_;
};

}  // namespace

void share_launches(Module& module, const FusionCosts& costs) { const LaunchSharer sharer(module, costs); }

}  // namespace dg::fusion
