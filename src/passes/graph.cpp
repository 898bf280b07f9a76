#include "passes/graph.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

size_t hash_computation(const Instruction& instruction) {
  if (const auto* check = instruction.as<op::Check>()) return check->condition.hash();
  size_t hash = instruction.op.hash();
  for (const Value input : instruction.inputs) hash = hash_combine(hash, std::hash<Value>()(input));
  return hash;
}

bool same_computation(const Instruction& a, const Instruction& b) {
  const auto* first = a.as<op::Check>();
  const auto* second = b.as<op::Check>();
  if (first != nullptr && second != nullptr) return first->condition == second->condition;
  return a.inputs == b.inputs && a.op == b.op;
}

}  // namespace

Graph::Graph(Module& module, Substitution& sizes) : module_(module), sizes_(sizes) {
  uses_.reserve(module.instructions.size());
  for (const auto& instruction : module.instructions) adopt(*instruction);
  for (const Value output : module.outputs) {
    ++uses_[output].count;
    uses_[output].readers.push_back(nullptr);
  }
}

std::vector<Instruction*> Graph::instructions() const {
  std::vector<Instruction*> live;
  for (const auto& instruction : module_.instructions) {
    if (is_live(*instruction)) live.push_back(instruction.get());
  }
  return live;
}

size_t Graph::use_count(Value value) const {
  const auto found = uses_.find(value);
  return found == uses_.end() ? 0 : found->second.count;
}

std::vector<Instruction*> Graph::users(Value value) const {
  if (use_count(value) == 0) return {};
  std::vector<Instruction*> users;
  std::unordered_set<const Instruction*> seen;
  for (Instruction* reader : uses_.at(value).readers) {
    if (!removed_.contains(reader) && seen.insert(reader).second) users.push_back(reader);
  }
  return users;
}

Instruction* Graph::definer(const Dim& symbol) const {
  const auto found = definers_.find(symbol);
  return found == definers_.end() ? nullptr : found->second;
}

std::vector<Instruction*> Graph::sources(const Instruction& instruction) const {
  std::vector<Instruction*> sources;
  for (const Value input : instruction.inputs) sources.push_back(input.instruction);
  for (const Dim& used : used_symbols(instruction)) {
    for (const Dim& symbol : current(used).symbols()) {
      Instruction* source = definer(symbol);
      if (source != nullptr && source != &instruction) sources.push_back(source);
    }
  }
  return sources;
}

std::vector<Instruction*> Graph::ancestry(const std::vector<Instruction*>& roots) const {
  std::vector<Instruction*> order;
  std::unordered_set<const Instruction*> seen;
  std::vector<std::pair<Instruction*, bool>> stack;  // with whether its sources are done
  for (Instruction* root : roots) stack.emplace_back(root, false);
  while (!stack.empty()) {
    const auto [instruction, done] = stack.back();
    stack.pop_back();
    if (done) {
      order.push_back(instruction);
    } else if (seen.insert(instruction).second) {
      stack.emplace_back(instruction, true);
      for (Instruction* source : sources(*instruction)) stack.emplace_back(source, false);
    }
  }
  return order;
}

Instruction& Graph::first_like(Instruction& instruction) {
  const size_t hash = hash_computation(instruction);
  auto [entry, end] = offered_.equal_range(hash);
  while (entry != end) {
    if (!is_live(*entry->second)) {
      entry = offered_.erase(entry);
    } else if (same_computation(*entry->second, instruction)) {
      return *entry->second;
    } else {
      ++entry;
    }
  }
  offered_.emplace(hash, &instruction);
  return instruction;
}

void Graph::adopt(Instruction& instruction) {
  for (const Value input : instruction.inputs) {
    Uses& uses = uses_[input];
    ++uses.count;
    uses.readers.push_back(&instruction);
  }
  for (const Dim& symbol : defined_symbols(instruction)) definers_[symbol] = &instruction;
}

void Graph::refresh(Instruction& instruction) {
  if (sizes_.empty()) return;
  update_sizes(instruction, sizes_);
  for (const Dim& symbol : defined_symbols(instruction)) definers_[symbol] = &instruction;
}

void Graph::replace_uses(Value value, Value replacement) {
  for (Instruction* user : users(value)) {
    std::ranges::replace(user == nullptr ? module_.outputs : user->inputs, value, replacement);
    uses_[replacement].readers.push_back(user);
  }
  const size_t count = use_count(value);
  uses_[replacement].count += count;
  uses_.erase(value);
}

void Graph::replace_symbol(const Dim& symbol, const Dim& replacement) { sizes_.add(symbol, replacement); }

bool Graph::is_unused(const Instruction& instruction) const {
  return std::ranges::all_of(instruction.results(), [&](Value result) { return use_count(result) == 0; });
}

void Graph::remove(Instruction& instruction) {
  if (!is_live(instruction)) return;
  if (!is_unused(instruction))
    throw InternalError() << instruction.place() << " was removed while still in use";
  removed_.insert(&instruction);
  std::vector<const Instruction*> gone = {&instruction};
  while (!gone.empty()) {
    const Instruction* reader = gone.back();
    gone.pop_back();
    for (const Value input : reader->inputs) {
      if (--uses_[input].count > 0 || !is_garbage(*input.instruction)) continue;
      if (removed_.insert(input.instruction).second) gone.push_back(input.instruction);
    }
  }
}

// Who uses a symbol is not recorded here, so an instruction that defines one is left to `tidy`.
bool Graph::is_garbage(const Instruction& instruction) const {
  return !instruction.types.empty() && instruction.symbols.empty() && instruction.modules.empty() &&
         instruction.as<op::Parameter>() == nullptr && is_unused(instruction);
}

void Graph::finish() {
  std::erase_if(module_.instructions, [&](const auto& instruction) { return !is_live(*instruction); });
  std::unordered_map<const Instruction*, std::vector<Dim>> defined;
  for (const auto& instruction : module_.instructions) {
    std::vector<Dim> symbols = defined_symbols(*instruction);
    if (!symbols.empty()) defined.emplace(instruction.get(), std::move(symbols));
  }
  tidy(module_, sizes_);

  // Tidying renews the symbols whose bounds have changed, and an enclosing module must learn of those too.
  for (const auto& instruction : module_.instructions) {
    const auto before = defined.find(instruction.get());
    if (before == defined.end()) continue;
    const std::vector<Dim> after = defined_symbols(*instruction);
    if (after.size() != before->second.size()) continue;
    for (size_t i = 0; i < after.size(); ++i) replace_symbol(before->second[i], after[i]);
  }
}

}  // namespace dg
