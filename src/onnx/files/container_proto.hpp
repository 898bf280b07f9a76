#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "onnx/tensor_file.hpp"

// ONNX's SequenceProto and OptionalProto. No message says of which type it is, so the reader has to know.
namespace dg::onnx {

// Empty if the bytes are not the message for that container. `folder` is where external data would be.
std::optional<NamedValue> parse_container_proto(std::string_view bytes, const Container& container,
                                                const std::filesystem::path& folder);
std::string to_container_proto(const NamedValue& named, const Container& container);

}  // namespace dg::onnx
