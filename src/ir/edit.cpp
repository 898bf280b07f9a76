#include "ir/edit.hpp"

#include <algorithm>

#include "ir/ops/sources.hpp"

namespace dg {
namespace {

bool mentions_any(const std::vector<Dim>& dims, const Substitution& sizes) {
  return std::ranges::any_of(dims, [&](const Dim& dim) { return sizes(dim) != dim; });
}

}  // namespace

void for_each_instruction(const Module& module, const std::function<void(const Instruction&)>& visit) {
  for (const auto& instruction : module.instructions) {
    visit(*instruction);
    for (const Module& inner : instruction->modules) for_each_instruction(inner, visit);
  }
}

void for_each_dim(const Instruction& instruction, const std::function<void(const Dim&)>& visit) {
  std::ranges::for_each(instruction.op.dims(), std::ref(visit));
  for (const Value& input : instruction.inputs) std::ranges::for_each(input.shape(), std::ref(visit));
  for (const TensorType& type : instruction.types) std::ranges::for_each(type.shape, std::ref(visit));
  for (const Module& module : instruction.modules) {
    for (const auto& inner : module.instructions) for_each_dim(*inner, visit);
  }
}

std::vector<Dim> defined_symbols(const Instruction& instruction) {
  std::vector<Dim> symbols = instruction.symbols;
  for (const Module& module : instruction.modules)
    symbols = joined(std::move(symbols), defined_symbols(module));
  return symbols;
}

std::vector<Dim> defined_symbols(const Module& module) {
  std::vector<Dim> symbols = module.input_sizes;
  for (const auto& inner : module.instructions) symbols = joined(std::move(symbols), defined_symbols(*inner));
  return symbols;
}

std::vector<Dim> used_symbols(const Instruction& instruction) {
  std::vector<Dim> used;
  for_each_dim(instruction, [&](const Dim& dim) {
    if (!dim.is_constant()) used = joined(std::move(used), dim.symbols());
  });
  if (used.empty()) return used;
  std::sort(used.begin(), used.end(), DimOrder());
  used.erase(std::unique(used.begin(), used.end()), used.end());
  const DimSet own = to_dim_set(defined_symbols(instruction));
  std::erase_if(used, [&](const Dim& symbol) { return own.contains(symbol); });
  return used;
}

void update_sizes(Instruction& instruction, Substitution& sizes) {
  if (!sizes.empty() && mentions_any(instruction.op.dims(), sizes)) {
    instruction.op = instruction.op.with_dims(std::cref(sizes));
  }
  for (Module& module : instruction.modules) {
    for (const auto& inner : module.instructions) update_sizes(*inner, sizes);
  }
  const std::vector<Dim> before = instruction.symbols;
  instruction.infer();
  for (size_t i = 0; i < std::min(before.size(), instruction.symbols.size()); ++i) {
    // A symbol that a rewrite has already replaced keeps that replacement.
    if (before[i] != instruction.symbols[i] && sizes(before[i]) == before[i]) {
      sizes.add(before[i], instruction.symbols[i]);
    }
  }
}

Instruction& append_copy(Module& into, const Instruction& instruction, Values inputs) {
  std::vector<Module> modules;
  for (const Module& module : instruction.modules) modules.push_back(module.clone());
  return into.append({instruction.op, std::move(inputs), std::move(modules), instruction.origins,
                      instruction.types, instruction.symbols, instruction.position});
}

Values inline_module(Module& into, const Module& body, const Values& arguments) {
  std::unordered_map<Value, Value> copies;
  const auto copied = [&](Values values) {
    for (Value& value : values) value = copies.at(value);
    return values;
  };
  for (size_t i = 0; i < arguments.size(); ++i) copies[body.parameters[i]] = arguments[i];
  for (const auto& instruction : body.instructions) {
    if (instruction->as<op::Parameter>() != nullptr) continue;
    const Instruction& copy = append_copy(into, *instruction, copied(instruction->inputs));
    for (size_t i = 0; i < copy.types.size(); ++i) copies[instruction->result(i)] = copy.result(i);
  }
  return copied(body.outputs);
}

Users find_users(const Module& module) {
  Users users;
  for (const auto& instruction : module.instructions) {
    for (const Value& input : instruction->inputs) users[input].push_back(instruction.get());
  }
  for (const Value& output : module.outputs) users[output].push_back(nullptr);
  return users;
}

}  // namespace dg
