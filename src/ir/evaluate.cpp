#include "ir/evaluate.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

[[noreturn]] void reject_input(const Value& parameter, const Tensor& given, const std::string& problem) {
  throw InputError() << "input '" << parameter.as<op::Parameter>()->name << "' is " << given.dtype()
                     << given.extents() << ", but the model takes " << parameter.type() << problem;
}

}  // namespace

Tensor EvalContext::add_result() {
  const TensorType& type = instruction.types[results.size()];
  return results.emplace_back(type.dtype, sizes.evaluate(type.shape));
}

std::vector<Tensor> evaluate(const Instruction& instruction, std::span<const Tensor> inputs,
                             SizeValues& sizes, const EvalObserver& observer) {
  EvalContext context(instruction, inputs, sizes, observer);
  check_stop();
  instruction.op.evaluate(context);
  if (observer) observer(instruction, context.results);
  return std::move(context.results);
}

std::vector<Tensor> evaluate(const Module& module, std::span<const Tensor> inputs, SizeValues& sizes,
                             const EvalObserver& observer) {
  bind_inputs(module, inputs, sizes);
  std::unordered_map<Value, size_t> uses_left;
  for (const auto& instruction : module.instructions) {
    for (const Value& input : instruction->inputs) ++uses_left[input];
  }
  for (const Value& output : module.outputs) ++uses_left[output];

  std::unordered_map<Value, Tensor> live;
  const auto take = [&](const Values& values) {
    std::vector<Tensor> tensors;
    for (const Value& value : values) {
      tensors.push_back(live.at(value));
      if (--uses_left[value] == 0) live.erase(value);
    }
    return tensors;
  };
  for (size_t i = 0; i < inputs.size(); ++i) live[module.parameters[i]] = inputs[i];
  for (const auto& instruction : module.instructions) {
    if (instruction->as<op::Parameter>() != nullptr) continue;
    const std::vector<Tensor> results = evaluate(*instruction, take(instruction->inputs), sizes, observer);
    for (size_t i = 0; i < results.size(); ++i) {
      if (uses_left.contains(instruction->result(i))) live[instruction->result(i)] = results[i];
    }
  }
  return take(module.outputs);
}

void bind_inputs(const Module& module, std::span<const Tensor> inputs, SizeValues& sizes) {
  if (inputs.size() != module.parameters.size()) {
    throw InputError() << "the model takes " << module.parameters.size() << " inputs, not " << inputs.size();
  }
  DimSet unbound = to_dim_set(module.input_sizes);
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& parameter = module.parameters[i];
    if (inputs[i].dtype() != parameter.dtype() || inputs[i].rank() != parameter.rank()) {
      reject_input(parameter, inputs[i], "");
    }
    for (int64_t axis = 0; axis < parameter.rank() && !unbound.empty(); ++axis) {
      const Dim& size = parameter.dim(axis);
      if (unbound.erase(size) == 0) continue;
      const int64_t extent = inputs[i].extent(axis);
      if (!Dim(extent).interval().within(size.interval())) {
        reject_input(parameter, inputs[i],
                     cat(", where dimension ", axis, " was compiled for ", size.interval().min, " to ",
                         size.interval().max, "; compile it with a wider range"));
      }
      sizes.bind(size, extent);
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value& parameter = module.parameters[i];
    for (int64_t axis = 0; axis < parameter.rank(); ++axis) {
      const int64_t wanted = sizes.evaluate(parameter.dim(axis));
      if (wanted != inputs[i].extent(axis)) {
        reject_input(parameter, inputs[i], cat(", where dimension ", axis, " must be ", wanted));
      }
    }
  }
}

}  // namespace dg
