#pragma once

#include <cstdint>
#include <vector>

#include "engine/program.hpp"

namespace dg {

// Floats in [-1, 1), integers 0 or 1, and any bytes from rank 3 on, as in a picture; the same for the same
// seed on every machine.
Tensor random_tensor(DType dtype, const Extents& extents, uint64_t seed);

// A random value for each of the program's inputs, of the given extents. It is seeded by the input's name and
// suits its use: an index is in range, a divisor or a size is not 0, and a root's argument is positive.
std::vector<Tensor> generate_inputs(const Program& program, const std::vector<Extents>& extents);

}  // namespace dg
