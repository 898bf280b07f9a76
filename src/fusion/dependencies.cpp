#include "fusion/dependencies.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg::fusion {

Dependencies::Dependencies(const Module& module) {
  absl::flat_hash_map<Dim, const Instruction*> definers;
  absl::flat_hash_map<Dim, size_t> last_checks;
  for (const auto& instruction : module.instructions) {
    for (const Dim& symbol : defined_symbols(*instruction)) definers[symbol] = instruction.get();
    const auto* check = instruction->as<op::Check>();
    if (check == nullptr) continue;
    for (const Dim& symbol : check->condition.symbols())
      last_checks[symbol] = std::max(last_checks[symbol], instruction->position + 1);
  }
  nodes_.reserve(module.instructions.size());
  for (const auto& instruction : module.instructions) {
    Node node;
    for (const Value& input : instruction->inputs) node.sources.push_back(input.instruction);
    for (const Dim& symbol : definers.empty() ? std::vector<Dim>() : used_symbols(*instruction)) {
      if (const auto found = definers.find(symbol); found != definers.end())
        node.sources.push_back(found->second);
    }
    for (const Instruction* source : node.sources) {
      node.guard = std::max(node.guard, guard_after(*source));
      node.depth = std::max(node.depth, depth(*source));
    }
    // A kernel is guarded by the checks on all that its sources define, whether it uses those or not.
    node.guard_after = node.guard;
    for (const Dim& symbol : definers.empty() ? std::vector<Dim>() : defined_symbols(*instruction))
      node.guard_after = std::max(node.guard_after, last_checks[symbol]);
    node.depth += instruction->op.form() == Form::kContraction ? 1 : 0;
    nodes_.emplace(instruction.get(), std::move(node));
  }
}

}  // namespace dg::fusion
