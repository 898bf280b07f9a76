#pragma once

#include <filesystem>
#include <vector>

#include "engine/program.hpp"

namespace dg {

// Writes each tensor of the main graph that depends on the inputs as .npy, and index.tsv, which lists them.
// They are the outputs of another compile of the model. If its run fails, the tensors before the node that
// fails are written. Returns how many there are.
size_t dump_tensors(const Program& program, const std::vector<Tensor>& inputs,
                    const std::filesystem::path& folder);

}  // namespace dg
