#include "ir/module.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/edit.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/sources.hpp"

namespace dg {

void merge_origins(Origins& into, const Origins& others) {
  // Enough for any fused kernel, and it keeps a long chain of merges from growing quadratically.
  constexpr size_t kMostOrigins = 64;
  for (const Origin& origin : others) {
    if (into.size() < kMostOrigins && std::ranges::find(into, origin) == into.end()) into.push_back(origin);
  }
}

Values Instruction::results() const {
  Values all;
  for (size_t i = 0; i < types.size(); ++i) all.push_back(result(i));
  return all;
}

std::string Instruction::place() const {
  return origins.empty() ? std::string(op.name()) : cat(origins[0].type, " '", origins[0].name, "'");
}

std::vector<Requirement> Instruction::infer() {
  InferContext context(*this);
  types = op.infer(context);
  symbols = std::move(context.symbols);
  return std::move(context.requirements);
}

bool Instruction::needs_no_check() const {
  InferContext context(*this);
  op.infer(context);
  return context.requirements.empty();
}

bool can_fault(const Instruction& instruction) { return instruction.traits().can_fault; }

bool any_can_fault(const Module& module) {
  return std::ranges::any_of(module.instructions, [](const auto& inner) { return can_fault(*inner); });
}

Module Module::clone() const {
  Module copy;
  Values arguments;
  for (const Value& parameter : parameters) {
    arguments.push_back(append_copy(copy, *parameter.instruction, {}).result());
  }
  copy.parameters = arguments;
  copy.input_sizes = input_sizes;
  copy.outputs = inline_module(copy, *this, arguments);
  copy.output_names = output_names;
  return copy;
}

Instruction& Module::append(Instruction instruction) {
  return *instructions.emplace_back(std::make_unique<Instruction>(std::move(instruction)));
}

Value Module::add_parameter(std::string name, TensorType type) {
  const op::Parameter parameter{std::move(name), type.dtype, type.shape};
  return parameters.emplace_back(append({.op = parameter, .types = {std::move(type)}}).result());
}

}  // namespace dg
