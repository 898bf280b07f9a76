#include "passes/graph.hpp"

#include <algorithm>
#include <utility>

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

// Not those that merely come with its inputs.
std::vector<Dim> written_sizes(const Instruction& instruction) {
  if (instruction.modules.empty()) return instruction.op.dims();
  std::vector<Dim> sizes;
  for_each_dim(instruction, [&](const Dim& size) { sizes.push_back(size); });
  return sizes;
}

}  // namespace

Graph::Graph(Module& module, Substitution& sizes) : module_(module), sizes_(sizes) {
  uses_.reserve(module.instructions.size());
  offered_.reserve(module.instructions.size());
  for (const auto& instruction : module.instructions) adopt(*instruction);
  add_reads(nullptr, module.outputs);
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
  absl::flat_hash_set<const Instruction*> seen;
  for (const Read& read : uses_.at(value).reads) {
    if (!removed_.contains(read.reader) && seen.insert(read.reader).second) users.push_back(read.reader);
  }
  return users;
}

Instruction* Graph::definer(const Dim& symbol) const {
  const auto found = definers_.find(symbol);
  return found == definers_.end() ? nullptr : found->second;
}

DimSet Graph::sizes_that_mention(const Dim& symbol) {
  for (const Instruction* instruction : std::exchange(not_in_mentioners_, {})) {
    for (const Dim& size : written_sizes(*instruction)) {
      for (const Dim& each : size.symbols()) mentioners_.emplace(each, instruction);
    }
  }
  DimSet found;
  absl::flat_hash_set<const Instruction*> seen;
  for (const Dim& name : sizes_.with_forerunners(symbol)) {
    for (auto [entry, end] = mentioners_.equal_range(name); entry != end; ++entry) {
      if (!is_live(*entry->second) || !seen.insert(entry->second).second) continue;
      for (const Dim& stale : written_sizes(*entry->second)) {
        const Dim size = current(stale);
        if (std::ranges::count(size.symbols(), symbol) > 0) found.insert(size);
      }
    }
  }
  return found;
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
  absl::flat_hash_set<const Instruction*> seen;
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
  auto& alike = offered_[hash_computation(instruction)];
  const auto is_gone = [&](const Instruction* other) { return !is_live(*other); };
  alike.erase(std::remove_if(alike.begin(), alike.end(), is_gone), alike.end());
  for (Instruction* other : alike) {
    if (same_computation(*other, instruction)) return *other;
  }
  alike.push_back(&instruction);
  return instruction;
}

void Graph::add_reads(Instruction* reader, const Values& values) {
  for (size_t position = 0; position < values.size(); ++position) {
    Uses& uses = uses_[values[position]];
    ++uses.count;
    uses.reads.push_back({reader, position});
  }
}

void Graph::adopt(Instruction& instruction) {
  add_reads(&instruction, instruction.inputs);
  not_in_mentioners_.push_back(&instruction);
  for (const Dim& symbol : defined_symbols(instruction)) definers_[symbol] = &instruction;
}

void Graph::refresh(Instruction& instruction) {
  if (sizes_.empty()) return;
  update_sizes(instruction, sizes_);
  for (const Dim& symbol : defined_symbols(instruction)) definers_[symbol] = &instruction;
}

void Graph::replace_uses(Value value, Value replacement) {
  const auto old = uses_.extract(value);
  if (old.empty()) return;
  Uses& uses = uses_[replacement];
  uses.count += old.mapped().count;
  for (const Read& read : old.mapped().reads) {
    if (removed_.contains(read.reader)) continue;
    (read.reader == nullptr ? module_.outputs : read.reader->inputs)[read.position] = replacement;
    uses.reads.push_back(read);
  }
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
  tidy(module_, sizes_);
}

}  // namespace dg
