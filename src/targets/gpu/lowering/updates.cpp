#include "targets/gpu/lowering/updates.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"

namespace dg::gpu {
namespace {

// The fusion's input that a value of its region shows; null if it is none.
Value argument_of(const Instruction& fusion, Value inner) {
  const Values& parameters = fusion.modules[0].parameters;
  const auto found = std::ranges::find(parameters, op::without_reshapes(inner));
  return found == parameters.end() ? Value()
                                   : op::without_reshapes(fusion.inputs[found - parameters.begin()]);
}

Value copied_by(Value result) {
  const auto* fusion = result.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kLoop) return {};
  return argument_of(*result.instruction, result.instruction->modules[0].outputs[result.index]);
}

Value scattered_into(Value result) {
  const auto* fusion = result.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kInput) return {};
  const Instruction& hero = op::hero_of(*result.instruction);
  return hero.as<op::Scatter>() != nullptr ? argument_of(*result.instruction, hero.inputs[0]) : Value();
}

// A fusion takes each input once, however much of its region reads it.
bool is_read_only_by(Value input, Value copy, const Users& users) {
  if (users.at(input) != std::vector{copy.instruction}) return false;
  const Module& region = copy.instruction->modules[0];
  const Users inner = find_users(region);
  for (Value value = region.outputs[copy.index];; value = value.input(0)) {
    if (inner.at(value).size() != 1) return false;
    if (value.as<op::Reshape>() == nullptr) return true;
  }
}

}  // namespace

std::vector<UpdatedInput> find_updated_inputs(const Module& module) {
  const Users users = find_users(module);
  std::vector<UpdatedInput> found;
  for (size_t output = 0; output < module.outputs.size(); ++output) {
    const Value scattered = copied_by(op::without_reshapes(module.outputs[output]));
    Value copy = scattered;
    while (copy && scattered_into(copy)) copy = scattered_into(copy);
    const Value source = copy != scattered ? copied_by(copy) : Value();
    const auto input = std::ranges::find(module.parameters, source);
    if (input != module.parameters.end() && is_read_only_by(source, copy, users) &&
        std::ranges::count(found, copy, &UpdatedInput::copy) == 0)
      found.push_back({static_cast<size_t>(input - module.parameters.begin()), output, copy});
  }
  return found;
}

}  // namespace dg::gpu
