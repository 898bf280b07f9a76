#include "targets/cpu/codes.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/sources.hpp"

namespace dg::cpu {
namespace {

std::vector<Tensor> constants_of(const Instruction& dequantize) {
  std::vector<Tensor> inputs;
  for (const Value& input : dequantize.inputs) inputs.push_back(input.as<op::Constant>()->value);
  return inputs;
}

}  // namespace

bool is_constant_codes(Value weights) {
  return weights.as<op::Dequantize>() != nullptr &&
         std::ranges::all_of(weights.instruction->inputs,
                             [](Value input) { return input.as<op::Constant>() != nullptr; });
}

bool reads_codes(const Instruction& instruction) {
  const auto* matmul = instruction.as<op::MatMul>();
  if (matmul == nullptr || !matmul->transposed_b) return false;
  const Values& inputs = instruction.inputs;
  return is_constant_codes(inputs[1]) && inputs[0] != inputs[1] && !is_surely_empty(inputs[1]) &&
         std::ranges::all_of(inputs, [](Value input) { return input.dtype() == DType::kF32; });
}

Codes codes_of(const Instruction& dequantize) {
  const std::vector<Tensor> inputs = constants_of(dequantize);
  const op::Dequantize& op = *dequantize.as<op::Dequantize>();
  return {inputs[0], inputs[1].converted(DType::kF32), inputs[2].converted(DType::kF32), op.bits, op.block};
}

void widen_other_codes(Module& module) {
  const Users users = find_users(module);
  for (const auto& instruction : module.instructions) {
    std::ranges::for_each(instruction->modules, widen_other_codes);
    const Value weights = instruction->result();
    const auto found = users.find(weights);
    if (found == users.end() || !is_constant_codes(weights)) continue;
    const auto keeps_packed = [&](const Instruction* user) {
      return user != nullptr && reads_codes(*user) && user->inputs[1] == weights;
    };
    if (std::ranges::all_of(found->second, keeps_packed)) continue;
    SizeValues none;
    instruction->op = op::Constant{evaluate(*instruction, constants_of(*instruction), none)[0]};
    instruction->inputs.clear();
  }
}

}  // namespace dg::cpu
