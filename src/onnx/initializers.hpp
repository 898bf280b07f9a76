#pragma once

#include <memory>
#include <vector>

#include "onnx/import.hpp"
#include "onnx/part.hpp"

// As in onnxruntime, the output of a Constant node counts as an initializer, and so do those of subgraphs.
namespace dg::onnx {

// Those of unsupported types are left out. Two subgraphs may use one name.
std::vector<ValueInfo> initializers_of(const Model& model);

// The tensors, which must be in host memory, replace the initializers of those names. Throws InputError
// unless each has the type and shape of what it replaces.
std::shared_ptr<const Model> with_initializers(const Model& model, const TensorsByName& tensors);

}  // namespace dg::onnx
