#pragma once

#include <set>
#include <string>
#include <vector>

#include "engine/signature.hpp"
#include "onnx/variant.hpp"

// From the values that callers give and get to the tensors of a module, and back.
namespace dg {

// How the inputs of a run depart from those that its program was compiled for.
struct InputVariant {
  onnx::InputForm form;
  std::set<std::string> unshared_names;  // of dimensions whose sizes disagree

  bool is_plain() const { return form.is_plain() && unshared_names.empty(); }
  std::string key() const;
  // The recipe of a program that takes such inputs, as `input_tensors` gives them.
  Recipe applied_to(Recipe recipe) const;
};

// The inputs are by position in the signature, and already suit their ports.
InputVariant variant_of(const PortValues& inputs, const Signature& signature,
                        const onnx::ImportOptions& options);
std::vector<Tensor> input_tensors(PortValues inputs);

// One value for each port, from the results of a run.
PortValues output_values(const std::vector<Port>& ports, std::vector<Tensor> results);

}  // namespace dg
