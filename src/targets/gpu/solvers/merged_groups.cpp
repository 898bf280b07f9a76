#include "targets/gpu/solvers/merged_groups.hpp"

#include <algorithm>
#include <cstring>

namespace dg::gpu {

// In exact f32 they stay apart, because a zero weight would carry an infinity or a NaN from one group into
// the others.
std::vector<int64_t> merge_counts(const Problem& problem) {
  std::vector<int64_t> counts = {1};
  if (size_of(problem.dtype) > 2 || !problem.weights) return counts;
  constexpr int64_t kMostWide = 32;
  for (int64_t count = 2; count <= std::min(problem.groups, kMostWide); ++count) {
    const int64_t widest = count * std::max(problem.channels.constant(), problem.filters.constant());
    if (problem.groups % count == 0 && widest >= 16 && widest <= kMostWide) counts.push_back(count);
  }
  return counts;
}

Problem with_merged_groups(Problem problem, int64_t count) {
  if (count > 1) problem.by_filter.reset();  // the weights are laid out anew
  problem.groups /= count;
  problem.channels = problem.channels * count;
  problem.filters = problem.filters * count;
  return problem;
}

Stored merged_weights(const Site& site, int64_t count) {
  if (count == 1) return site.weights(false);
  const Problem& problem = site.problem;
  const int64_t taps = problem.taps().constant(), filters = problem.filters.constant();
  const size_t run = problem.channels.constant() * size_of(problem.dtype);
  const auto spread = [&](const Tensor& weights) {
    Tensor merged = Tensor::zeros(weights.dtype(), {weights.count() * count});
    for (int64_t i = 0; i < problem.groups * filters * taps; ++i) {
      const int64_t place = i / taps / filters % count;
      std::memcpy(merged.data() + (((i * count) + place) * run), weights.data() + (i * run), run);
    }
    return merged;
  };
  return {site.repack(problem.weights.value(), cat("merged ", count, " of ", filters), spread),
          Matrices::dense(1, problem.groups * filters, problem.depth() * count)};
}

std::string merge_suffix(int64_t count) { return count > 1 ? cat("_g", count) : ""; }

}  // namespace dg::gpu
