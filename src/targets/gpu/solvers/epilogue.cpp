#include "targets/gpu/solvers/epilogue.hpp"

#include <algorithm>
#include <unordered_set>

#include "base/text.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/layout.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg::gpu {
namespace {

using op::without_reshapes;
using Activation = Epilogue::Activation;

bool applies(Value value, Fn fn) {
  const auto* pointwise = value.as<op::Pointwise>();
  return pointwise != nullptr && pointwise->fn == fn;
}

Value without_conversion(Value value) {
  value = without_reshapes(value);
  return value.as<op::Convert>() != nullptr ? without_reshapes(value.input(0)) : value;
}

void find_residual(const Module& region, Value sums, Epilogue& epilogue) {
  Users users = find_users(region);
  while (users[sums].size() == 1 && users[sums][0] != nullptr && users[sums][0]->as<op::Reshape>() != nullptr)
    sums = users[sums][0]->result();
  const Instruction* add = users[sums].size() == 1 ? users[sums][0] : nullptr;
  if (add == nullptr || !applies(add->result(), Fn::kAdd)) return;
  const Value other = without_conversion(add->inputs[add->inputs[0] == sums ? 1 : 0]);
  if (other.as<op::Parameter>() == nullptr || !is_float(other.dtype()) || other.count() != sums.count() ||
      size_of(other.dtype()) > size_of(sums.dtype())) {
    return;
  }
  epilogue.residual = other;
  epilogue.with_residual = add->result();
}

std::optional<Activation> activation_between(Value sum, Value result) {
  const auto is_sum = [&](Value value) { return without_reshapes(value) == sum; };
  const auto is_sigmoid = [&](Value value) { return applies(value, Fn::kSigmoid) && is_sum(value.input(0)); };
  if (result == sum) return Activation::kNone;
  if (is_sigmoid(result)) return Activation::kSigmoid;
  for (size_t side = 0; side < 2 && result.instruction->inputs.size() == 2; ++side) {
    if (!is_sum(result.input(side))) continue;
    const Value other = result.input(1 - side);
    if (applies(result, Fn::kMax) && uniform_value(without_conversion(other)) == 0) return Activation::kRelu;
    if (applies(result, Fn::kMul) && is_sigmoid(other)) return Activation::kSilu;
  }
  return std::nullopt;
}

}  // namespace

Epilogue epilogue_of(const Instruction& fusion) {
  const Module& region = fusion.modules[0];
  const Instruction& hero = op::hero_of(fusion);
  Epilogue epilogue{.result = region.outputs[0]};
  find_residual(region, hero.result(), epilogue);

  std::unordered_set<const Instruction*> after_sums = {&hero};
  std::vector<std::string> names;
  for (const auto& instruction : region.instructions) {
    const auto follows = [&](Value input) { return after_sums.contains(input.instruction); };
    if (std::ranges::none_of(instruction->inputs, follows)) continue;
    after_sums.insert(instruction.get());
    if (instruction->as<op::Slice>() != nullptr) epilogue.halves.push_back(instruction->result());
    if (instruction->as<op::Reshape>() != nullptr) continue;
    const auto* convert = instruction->as<op::Convert>();
    names.push_back(convert != nullptr ? cat("to_", convert->dtype) : std::string(instruction->op.name()));
    ++epilogue.operations;
    for (const Value& input : instruction->inputs) {
      if (follows(input) || input.rank() == 0) continue;
      names.back() += cat(':', without_conversion(input).instruction->op.name());
      ++epilogue.loads;
    }
  }
  epilogue.text = join(names, " ");
  for (const Value& parameter : region.parameters) {
    if (parameter.shape() == hero.types[0].shape && parameter != view_of(hero.inputs[0]).source &&
        parameter != view_of(hero.inputs[1]).source)
      epilogue.streamed = parameter;
  }

  const DType dtype = epilogue.result.dtype();
  const bool has_library_types = (dtype == hero.inputs[0].dtype() || dtype == DType::kF32) &&
                                 (!epilogue.residual || epilogue.residual.dtype() == dtype);
  if (has_library_types) {
    epilogue.activation = activation_between(epilogue.residual ? epilogue.with_residual : hero.result(),
                                             without_conversion(epilogue.result));
  }
  return epilogue;
}

}  // namespace dg::gpu
