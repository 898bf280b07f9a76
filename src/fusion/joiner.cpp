#include "fusion/joiner.hpp"

#include <algorithm>

#include "ir/edit.hpp"

namespace dg::fusion {
namespace {

constexpr size_t kMostJoined = 48;
constexpr size_t kMostJoinedInputs = 96;

}  // namespace

void Joiner::join(Instructions fusions) {
  while (!fusions.empty()) join_last(fusions);
}

// Takes as many from the end as one kernel has room for.
void Joiner::join_last(Instructions& fusions) {
  Instruction merged{.op = fusions.back()->op};
  Module& region = merged.modules.emplace_back();
  absl::flat_hash_map<Value, Value> parameters;
  Instructions taken;
  for (; !fusions.empty() && taken.size() < kMostJoined && parameters.size() < kMostJoinedInputs;
       fusions.pop_back()) {
    for (const Value& input : taken.emplace_back(fusions.back())->inputs) {
      if (parameters.contains(input)) continue;
      parameters[input] = region.add_parameter("", input.type());
      merged.inputs.push_back(input);
    }
  }
  if (taken.size() == 1) return;
  Values results;
  for (const Instruction* fusion : taken) {
    Values arguments;
    for (const Value& input : fusion->inputs) arguments.push_back(parameters.at(input));
    std::ranges::copy(inline_module(region, fusion->modules[0], arguments),
                      std::back_inserter(region.outputs));
    std::ranges::copy(fusion->results(), std::back_inserter(results));
    std::ranges::copy(fusion->types, std::back_inserter(merged.types));
    merge_origins(merged.origins, fusion->origins);
    merged.position = std::max(merged.position, fusion->position);
    merged_.insert(fusion);
  }
  const Instruction& added = *added_.emplace_back(std::make_unique<Instruction>(std::move(merged)));
  for (size_t i = 0; i < results.size(); ++i) replacements_[results[i]] = added.result(i);
}

void Joiner::finish() {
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

}  // namespace dg::fusion
