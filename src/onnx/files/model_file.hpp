#pragma once

#include <memory>

#include "onnx/files/external_data.hpp"

namespace dg::onnx {

// The model keeps the message. Throws ModelError.
std::shared_ptr<Model> read_model(const std::shared_ptr<pb::ModelProto>& proto,
                                  const ExternalSource& external);

// For a message made from that of `model`.
ExternalSource external_tensors_of(const Model& model);

}  // namespace dg::onnx
