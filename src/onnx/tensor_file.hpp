#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.hpp"
#include "onnx/port_value.hpp"

namespace dg::onnx {

struct NamedTensor {
  std::string name;  // empty if the file gives none
  Tensor tensor;
};

struct NamedValue {
  std::string name;  // likewise
  PortValue value;
};

// Reads NumPy's .npy, or a serialised TensorProto; the contents tell which. Throws InputError with the cause.
NamedTensor read_tensor_file(const std::filesystem::path& path);
// The same, and also every array of an .npz, in the order of the file.
std::vector<NamedTensor> read_tensors(const std::filesystem::path& path);
// The contents of such a file. `data_folder` is where a TensorProto's external data would be.
std::vector<NamedTensor> parse_tensors(std::string_view bytes, const std::filesystem::path& data_folder = {});

// For an input or output with that container: a SequenceProto, an OptionalProto or any of the above. The
// arrays of an .npz make a sequence.
NamedValue read_value_file(const std::filesystem::path& path, const Container& container);

// NumPy has no bf16, so that type is written as f32.
void write_npy(const std::filesystem::path& path, const Tensor& tensor);
void write_pb(const std::filesystem::path& path, const NamedTensor& tensor);
void write_value_pb(const std::filesystem::path& path, const NamedValue& named, const Container& container);

}  // namespace dg::onnx
