#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "onnx/import.hpp"

namespace dg::onnx {

using TensorsByName = std::map<std::string, Tensor>;

// Where to cut a model. The part holds the nodes that lead to `outputs` from the values that are offered.
struct Cut {
  // One without a shape is declared by its name alone.
  std::vector<ValueInfo> outputs;
  // Those that the part reads become its inputs, each of its tensor's type and shape. Without this, the part
  // has all the model's own inputs.
  std::optional<TensorsByName> inputs;
  TensorsByName constants;
};

std::shared_ptr<const Model> extract_part(const Model& model, const Cut& cut);

// Writes a file that any ONNX runtime reads. External data goes beside it, into PATH.data.
void save_model(const Model& model, const std::filesystem::path& path);

}  // namespace dg::onnx
