#include "targets/cpu/codes.hpp"

#include <algorithm>
#include <unordered_set>

#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg::cpu {
namespace {

std::vector<Tensor> constants_of(const Instruction& instruction) {
  std::vector<Tensor> inputs;
  for (const Value& input : instruction.inputs) inputs.push_back(input.as<op::Constant>()->value);
  return inputs;
}

bool only_rearranges(const Instruction& instruction) {
  return (instruction.as<op::Reshape>() || instruction.as<op::Transpose>() || instruction.as<op::Slice>() ||
          instruction.as<op::Convert>()) &&
         instruction.needs_no_check() && used_symbols(instruction).empty();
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
  std::unordered_set<Value> widened;
  for (const auto& instruction : module.instructions) {
    std::ranges::for_each(instruction->modules, widen_other_codes);
    const Value weights = instruction->result();
    const auto found = users.find(weights);
    if (found == users.end()) continue;
    const auto keeps_packed = [&](const Instruction* user) {
      return user != nullptr && reads_codes(*user) && user->inputs[1] == weights;
    };
    if (!(only_rearranges(*instruction) && widened.contains(weights.input(0))) &&
        (!is_constant_codes(weights) || std::ranges::all_of(found->second, keeps_packed)))
      continue;
    SizeValues none;
    instruction->op = op::Constant{evaluate(*instruction, constants_of(*instruction), none)[0]};
    instruction->inputs.clear();
    widened.insert(weights);
  }
  if (!widened.empty()) tidy(module);
}

}  // namespace dg::cpu
