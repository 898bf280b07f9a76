#pragma once

#include <memory>

#include "onnx/files/external_data.hpp"

namespace dg::onnx {

// The model keeps the message. Throws ModelError.
std::shared_ptr<const Model> read_model(const std::shared_ptr<pb::ModelProto>& proto,
                                        const ExternalSource& external);

}  // namespace dg::onnx
