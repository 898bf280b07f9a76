#pragma once

#include "targets/gpu/solvers/registry.hpp"

// Groups of a few channels reach the matrix units only together, with zero weights between them.
namespace dg::gpu {

// How many groups may be taken as one; 1 comes first.
std::vector<int64_t> merge_counts(const Problem& problem);
Problem with_merged_groups(Problem problem, int64_t count);
// With a row for each filter.
Stored merged_weights(const Site& site, int64_t count);
// For a candidate's name.
std::string merge_suffix(int64_t count);

}  // namespace dg::gpu
