#include "runtime/bool_inputs.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"

namespace dg {

std::optional<Module> with_byte_parameters(const Module& module) {
  const auto is_bool = [](const Value& value) { return value.dtype() == DType::kBool; };
  if (std::ranges::none_of(module.parameters, is_bool)) return std::nullopt;
  Module result = module.clone();
  for (Value& parameter : result.parameters) {
    if (!is_bool(parameter)) continue;
    // The old parameter becomes the conversion, and so keeps its users.
    Instruction& conversion = *parameter.instruction;
    op::Parameter bytes = *parameter.as<op::Parameter>();
    bytes.dtype = DType::kU8;
    parameter = result.append({.op = bytes, .types = {{bytes.dtype, bytes.shape}}}).result();
    conversion.op = op::Convert{DType::kBool};
    conversion.inputs = {parameter};
  }
  tidy(result);
  return result;
}

Tensor bools_as_bytes(const Tensor& tensor) {
  if (tensor.dtype() != DType::kBool) return tensor;
  return {DType::kU8, tensor.extents(), tensor.data(), tensor.memory(), tensor.owner()};
}

Tensor normalized_bools(const Tensor& tensor) { return bools_as_bytes(tensor).converted(tensor.dtype()); }

}  // namespace dg
