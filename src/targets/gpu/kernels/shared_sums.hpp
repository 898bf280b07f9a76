#pragma once

#include "kernels/contraction.hpp"
#include "kernels/rows.hpp"

namespace dgk {

// `Lanes` threads share the sums of each run of a row's filters. `add(sums, row, filter, lane)` adds a lane's
// part of them.
template <int Threads, int Lanes, class Problem, class Add>
DG_DEVICE void share_sums(const Problem& problem, const Add& add) {
  using Index = typename Problem::Index;
  const auto& shape = problem.shape;
  const Index runs = shape.filters / Problem::kWidth, results = shape.instances * shape.batch * runs;
  // Whole blocks take part in joining.
  for_each_item<Threads>((results * Lanes + Threads - 1) / Threads * Threads, [&](Index result) {
    const Index lane = take_digit<Index>(result, Lanes);
    Index row = least(result, results - 1);
    const Index filter = take_digit(row, runs) * Problem::kWidth;
    Vec<typename Problem::Sum, Problem::kWidth> sums = {};
    if (lane == 0) problem.add_start(sums.v, row, filter);
    add(sums.v, row, filter, lane);
    RowTeam<Threads, Lanes, true>::join(sums);
    if (lane == 0 && result < results) problem.store(row, filter, problem.results(sums.v, row, filter));
  });
}

}  // namespace dgk
