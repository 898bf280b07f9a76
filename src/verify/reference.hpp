#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

namespace dg {

// What a program is compared with. It computes in the model's own types, with no optimisation.
struct Reference {
  std::string name;  // for people
  // The ONNX values of these names, which must be tensors, or, given none, the outputs.
  std::function<PortValues(const std::vector<Tensor>& inputs, const std::vector<std::string>& names)> compute;
};

// The ref target. It shares the importer with every other target.
Reference ref_reference(Recipe recipe);

// onnxruntime, in a process of its own: that of the PYTHON switch, of the checkout's .venv, or of the python3
// on the PATH. Empty if none has it. `compute` throws DeviceError if onnxruntime fails or crashes.
std::optional<Reference> onnxruntime_reference(std::shared_ptr<const onnx::Model> model);

}  // namespace dg
