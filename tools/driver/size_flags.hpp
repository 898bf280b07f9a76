#pragma once

#include <map>
#include <string>

#include "command_line.hpp"
#include "onnx/import.hpp"

namespace dg::driver {

// The shapes that --input-dim gives.
std::map<std::string, Extents> given_shapes(const CommandLine& line);

// Adds what the flags say about input sizes. A saved program keeps its ranges under --batch and --input-dim.
void apply_size_flags(const CommandLine& line, bool saved, onnx::ImportOptions& options);

}  // namespace dg::driver
