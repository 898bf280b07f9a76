#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "engine/recipe.hpp"

namespace dg {

// Another way in which a reference can compute the outputs, as right as the first but for rounding.
struct Rerun {
  std::string how;  // as "with its optimisations"
  std::function<PortValues(const std::vector<Tensor>& inputs)> compute;
  std::string who = "onnxruntime";
};

// What a program is compared with. It computes in the model's own types, with no optimisation.
struct Reference {
  std::string name;  // for people
  // The ONNX values of these names, which must be tensors, or, given none, the outputs.
  std::function<PortValues(const std::vector<Tensor>& inputs, const std::vector<std::string>& names)> compute;
  std::vector<Rerun> reruns;  // the first matters most
};

// The ref target. It shares the importer with every other target.
Reference ref_reference(Recipe recipe);

// A quantised recipe as it is written, with no passes, on that target. It shows what quantising alone costs.
Rerun literal_rerun(Recipe recipe, const std::string& target);

// onnxruntime, in a process of its own: that of the PYTHON switch, of the checkout's .venv, or of the python3
// on the PATH. Empty if none has it. It throws DeviceError if onnxruntime fails or crashes.
std::optional<Reference> onnxruntime_reference(const std::shared_ptr<const onnx::Model>& model);

}  // namespace dg
