#pragma once

#include <cstddef>
#include <iosfwd>
#include <optional>
#include <string>
#include <string_view>

// Tells what a file is when it is not what was wanted. `start` is its first part, or all of it.
// Each answer completes "cannot read 'path': ...".
namespace dg::onnx {

// Reads enough for the functions below.
std::string read_start(std::istream& in);

// For the kinds of file that people pass by mistake.
std::optional<std::string> describe_foreign_file(std::string_view start);
// For a protobuf message with a field that runs past the end of the file.
std::optional<std::string> describe_cut_message(std::string_view start, size_t file_size);

}  // namespace dg::onnx
