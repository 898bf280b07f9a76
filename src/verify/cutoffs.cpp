#include "verify/cutoffs.hpp"

#include <algorithm>
#include <unordered_map>

#include "ir/known_values.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/selection.hpp"

namespace dg {
namespace {

// For each parameter of a sub-module, the value that its parent passes.
using Arguments = std::unordered_map<Value, Value>;

void add_constant(std::vector<double>& constants, Value value, const Arguments& arguments) {
  while (arguments.contains(value)) value = arguments.at(value);
  const std::optional<double> constant = is_float(value.dtype()) ? uniform_value(value) : std::nullopt;
  if (constant && std::ranges::find(constants, *constant) == constants.end()) constants.push_back(*constant);
}

void collect(const Module& module, Arguments& arguments, Cutoffs& cutoffs) {
  for (const auto& instruction : module.instructions) {
    const Values& inputs = instruction->inputs;
    const auto* pointwise = instruction->as<op::Pointwise>();
    if (pointwise && (pointwise->fn == Fn::kLess || pointwise->fn == Fn::kLessEqual)) {
      for (const Value& operand : inputs) add_constant(cutoffs.scores, operand, arguments);
    }
    if (instruction->as<op::Nms>()) {
      add_constant(cutoffs.overlaps, inputs[2], arguments);
      if (inputs.size() > 3) add_constant(cutoffs.scores, inputs[3], arguments);
    }
    for (const Module& body : instruction->modules) {
      const size_t skipped = body.parameters.size() - inputs.size();  // a loop's iteration number
      for (size_t i = 0; i < inputs.size(); ++i) arguments[body.parameters[i + skipped]] = inputs[i];
      collect(body, arguments, cutoffs);
    }
  }
}

}  // namespace

Cutoffs find_cutoffs(const Module& module) {
  Cutoffs cutoffs;
  Arguments arguments;
  collect(module, arguments, cutoffs);
  for (const Value& output : module.outputs) {
    const auto rows = std::ranges::find_if(output.shape(), [](const Dim& size) { return size != Dim(1); });
    if (rows != output.shape().end()) cutoffs.rows = std::min(cutoffs.rows, rows->interval().max);
  }
  const auto table = std::ranges::find_if(module.outputs, [](const Value& output) {
    return is_float(output.dtype()) && (output.rank() == 2 || output.rank() == 3);
  });
  if (table != module.outputs.end()) cutoffs.rows_per_image = table->dim(1).interval().max;
  return cutoffs;
}

}  // namespace dg
