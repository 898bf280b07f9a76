#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "onnx/files/external_data.hpp"
#include "onnx/tensor_file.hpp"

namespace dg::onnx {

namespace pb {
class SparseTensorProto;
class TensorProto;
}  // namespace pb

// Turns the tensors of one message, which `owner` keeps alive, into ours. Sizes are checked at once; an
// element type that is not supported fails only when the tensor is used.
struct TensorReader {
  StoredTensor read(const pb::TensorProto& proto) const;
  StoredTensor read(const pb::SparseTensorProto& proto) const;
  // The same, except that a narrow type stays as the bytes in which it is packed.
  StoredTensor read_packed(const pb::TensorProto& proto) const;

  std::shared_ptr<void> owner;
  ExternalSource external;
};

// A serialised TensorProto. `folder` is where its external data would be.
NamedTensor parse_tensor_proto(std::string_view bytes, const std::filesystem::path& folder);
std::string to_tensor_proto(const NamedTensor& tensor);

}  // namespace dg::onnx
