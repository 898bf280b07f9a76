#pragma once

#include <optional>
#include <vector>

#include "engine/program.hpp"

namespace dg {

// The extents of one input. Those that are empty are free.
using OpenExtents = std::vector<std::optional<int64_t>>;

// Chooses the free extents of the program's inputs: 1 for a batch, 224 for the sides of an image and 128 for
// any other, or else the nearest that pass the model's checks and shrink no feature map to a point. Axes of
// one name get one size. If no sizes are found they are 1, and the run will say what is wrong.
std::vector<Extents> choose_sizes(const Program& program, const std::vector<OpenExtents>& inputs);

}  // namespace dg
