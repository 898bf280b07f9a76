#include "targets/cpu/halves.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "ir/ops/contraction.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg::cpu {
namespace {

bool computes_on_halves(const Instruction& instruction) {
  const Form form = instruction.op.form();
  const bool computes = instruction.as<op::Pointwise>() != nullptr || form == Form::kWindow ||
                        form == Form::kReduction || form == Form::kContraction;
  return computes &&
         std::ranges::any_of(instruction.inputs, [](Value input) { return is_half(input.dtype()); });
}

Value converted(Module& module, Value value, DType dtype) {
  Instruction conversion{.op = op::Convert{dtype}, .inputs = {value}};
  if (const auto* constant = value.as<op::Constant>())
    conversion = {.op = op::Constant{constant->value.converted(dtype)}};
  conversion.origins = value.instruction->origins;
  conversion.infer();
  return module.append(std::move(conversion)).result();
}

using Replacements = std::unordered_map<Value, Value>;

void widen(Module& module, Instruction& instruction, Replacements& widened) {
  for (Value& input : instruction.inputs) {
    if (!is_half(input.dtype())) continue;
    Value& wide = widened[input];
    if (!wide) wide = converted(module, input, DType::kF32);
    input = wide;
  }
  if (sums_of(instruction.op) != nullptr) instruction.op = instruction.op.with_flag("widen", false);
  instruction.infer();
}

}  // namespace

void widen_halves(Module& module) {
  Replacements widened;
  Replacements rounded;
  const auto redirect = [&](Values& values) {
    for (Value& value : values) {
      if (const auto found = rounded.find(value); found != rounded.end()) value = found->second;
    }
  };
  for (auto& owned : std::exchange(module.instructions, {})) {
    Instruction& instruction = *owned;
    redirect(instruction.inputs);
    for (Module& inner : instruction.modules) widen_halves(inner);
    const Types before = instruction.types;
    if (computes_on_halves(instruction)) widen(module, instruction, widened);
    module.instructions.push_back(std::move(owned));
    if (instruction.types != before) {
      rounded[instruction.result()] = converted(module, instruction.result(), before[0].dtype);
    }
  }
  redirect(module.outputs);
}

}  // namespace dg::cpu
