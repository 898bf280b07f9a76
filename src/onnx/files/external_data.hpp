#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "onnx/graph.hpp"

namespace dg::onnx {

// A tensor whose elements lie outside the model's protobuf message.
struct ExternalTensor {
  DType dtype = DType::kF32;
  Extents extents;
  size_t bytes = 0;
  std::string location;
  uint64_t offset = 0;

  std::string key() const { return cat(dtype, extents, offset, ' ', location); }
};

using ExternalSource = std::function<StoredTensor(const ExternalTensor&)>;

// Reads from files in `folder`. A symbolic link may also lead into `linked_folder`, where the model's own
// file really is: that is how Hugging Face lays out its cache. Each file is checked at once and read when
// needed.
ExternalSource files_in(const std::filesystem::path& folder, const std::filesystem::path& linked_folder = {});

// Takes the tensors one after another from `bytes`, which must outlive the source.
ExternalSource consecutive_in(std::string_view bytes);

}  // namespace dg::onnx
