#pragma once

#include <vector>

#include "targets/gpu/solvers/problem.hpp"

namespace dg::gpu {

// The problem with its typical sizes: once, or once for each class of size that its rows can fall into.
std::vector<Problem> at_typical_sizes(const Problem& problem, const DimSet& host_sizes, bool size_classes);

}  // namespace dg::gpu
