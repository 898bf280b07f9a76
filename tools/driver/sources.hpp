#pragma once

#include "command_line.hpp"
#include "onnx/import.hpp"

namespace dg::driver {

// From now on nothing overwrites a file that the command reads: the model, its weights, inputs and expected
// outputs. Throws InputError at once if a flag names such a file to write, or two flags name one file.
void protect_sources(const CommandLine& line, const onnx::Model& model);

}  // namespace dg::driver
