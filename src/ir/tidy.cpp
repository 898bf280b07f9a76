#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <algorithm>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

using Instructions = std::vector<Instruction*>;

// Finds the instructions that must come before each one.
class Dependencies {
 public:
  Dependencies(const Module& module, const Substitution& sizes) : sizes_(sizes) {
    for (const auto& instruction : module.instructions) {
      for (const Dim& symbol : defined_symbols(*instruction)) definers_[symbol] = instruction.get();
    }
  }

  Instructions of(const Instruction& instruction) const {
    Instructions before;
    for (const Value& input : instruction.inputs) before.push_back(input.instruction);
    if (definers_.empty()) return before;
    // Symbols in types come with the inputs, so only attributes can name a further instruction.
    const std::vector<Dim> dims =
        instruction.modules.empty() ? instruction.op.dims() : used_symbols(instruction);
    for (const Dim& dim : dims) {
      for (const Dim& symbol : sizes_(dim).symbols()) {
        const auto found = definers_.find(symbol);
        if (found != definers_.end() && found->second != &instruction) before.push_back(found->second);
      }
    }
    return before;
  }

 private:
  const Substitution& sizes_;
  absl::flat_hash_map<Dim, Instruction*> definers_;
};

// `roots` and all that they need, dependencies first. It keeps its own stack, since chains can be very long.
Instructions in_dependency_order(const Instructions& roots, const Dependencies& dependencies) {
  enum class State : uint8_t { kOpen, kDone };
  absl::flat_hash_map<Instruction*, State> states;
  Instructions order;
  std::vector<std::pair<Instruction*, Instructions>> stack;
  const auto visit = [&](Instruction* instruction) {
    const auto [entry, added] = states.emplace(instruction, State::kOpen);
    if (!added && entry->second == State::kOpen)
      throw InternalError() << instruction->place() << " depends on itself";
    if (!added) return;
    Instructions before = dependencies.of(*instruction);
    std::ranges::reverse(before);
    stack.emplace_back(instruction, std::move(before));
  };
  for (Instruction* root : roots) {
    visit(root);
    while (!stack.empty()) {
      auto& [instruction, waiting] = stack.back();
      if (waiting.empty()) {
        states[instruction] = State::kDone;
        order.push_back(instruction);
        stack.pop_back();
      } else {
        Instruction* next = waiting.back();
        waiting.pop_back();
        visit(next);
      }
    }
  }
  return order;
}

bool holds_check(const Instruction& instruction) {
  return instruction.as<op::Check>() != nullptr ||
         std::ranges::any_of(instruction.modules, [](const Module& module) {
           return std::ranges::any_of(module.instructions,
                                      [](const auto& inner) { return holds_check(*inner); });
         });
}

// What the outputs and the open checks need, otherwise in the order they had.
Instructions live_instructions(const Module& module, const Substitution& sizes) {
  const Dependencies dependencies(module, sizes);
  Instructions roots;
  for (const Value& value : module.parameters) roots.push_back(value.instruction);
  const Instructions parameters = roots;
  for (const Value& value : module.outputs) roots.push_back(value.instruction);
  DimSet checked = {1};
  for (const auto& instruction : module.instructions) {
    const auto* check = instruction->as<op::Check>();
    if (check != nullptr ? checked.insert(sizes(check->condition)).second : holds_check(*instruction)) {
      roots.push_back(instruction.get());
    }
  }
  const Instructions needed = in_dependency_order(roots, dependencies);
  const absl::flat_hash_set<Instruction*> live(needed.begin(), needed.end());
  roots = parameters;
  for (const auto& instruction : module.instructions) {
    if (live.contains(instruction.get())) roots.push_back(instruction.get());
  }
  return in_dependency_order(roots, dependencies);
}

op::Check without_values(const op::Check& check, const std::function<bool(const Dim&)>& is_dropped) {
  op::Check kept{check.condition, check.message};
  size_t at = 0;
  for (const Dim& value : check.values) {
    at = kept.message.find("{}", at);
    if (at == std::string::npos) break;
    if (is_dropped(value)) {
      kept.message.replace(at, 2, "a computed size");
    } else {
      kept.values.push_back(value);
    }
    at += 2;
  }
  return kept;
}

// A check then precedes every instruction that could rely on it. Its message may show sizes that are defined
// later than those of its condition; they are dropped, rather than let them hold the check back.
void hoist_checks(Instructions& order, const Module& module) {
  absl::flat_hash_map<Dim, size_t> defined_at;
  const auto earliest = [&](const Dim& dim) {
    size_t place = module.parameters.size();
    for (const Dim& symbol : dim.symbols()) {
      if (const auto found = defined_at.find(symbol); found != defined_at.end())
        place = std::max(place, found->second);
    }
    return place;
  };
  std::vector<std::pair<size_t, Instruction*>> placed;
  for (size_t i = 0; i < order.size(); ++i) {
    const auto* check = order[i]->as<op::Check>();
    if (check == nullptr) {
      for (const Dim& symbol : defined_symbols(*order[i])) defined_at[symbol] = i + 1;
      placed.emplace_back((2 * i) + 1, order[i]);
      continue;
    }
    const size_t place = earliest(check->condition);
    const auto is_late = [&](const Dim& value) { return earliest(value) > place; };
    if (std::ranges::any_of(check->values, is_late)) order[i]->op = without_values(*check, is_late);
    placed.emplace_back(2 * place, order[i]);
  }
  std::ranges::stable_sort(placed, {}, &std::pair<size_t, Instruction*>::first);
  for (size_t i = 0; i < order.size(); ++i) order[i] = placed[i].second;
}

void keep_in_order(Module& module, const Instructions& order) {
  absl::flat_hash_map<Instruction*, std::unique_ptr<Instruction>> owners;
  owners.reserve(module.instructions.size());
  for (auto& instruction : module.instructions) owners[instruction.get()] = std::move(instruction);
  module.instructions.clear();
  for (Instruction* instruction : order) module.instructions.push_back(std::move(owners.at(instruction)));
}

}  // namespace

void tidy(Module& module, Substitution& sizes) {
  Instructions order = live_instructions(module, sizes);
  keep_in_order(module, order);
  for (Instruction* instruction : order) update_sizes(*instruction, sizes);
  // New sizes may prove a check, or leave a definition unused.
  if (!sizes.empty()) order = live_instructions(module, {});
  hoist_checks(order, module);
  keep_in_order(module, order);
}

void reorder(Module& module) {
  const Substitution none;
  Instructions order;
  for (const Value& parameter : module.parameters) order.push_back(parameter.instruction);
  for (const auto& instruction : module.instructions) order.push_back(instruction.get());
  order = in_dependency_order(order, Dependencies(module, none));
  hoist_checks(order, module);
  keep_in_order(module, order);
}

void tidy(Module& module) {
  Substitution sizes;
  tidy(module, sizes);
}

}  // namespace dg
