#pragma once

#include "kernels/contraction.hpp"

namespace dgk {

// Among its wave's filters, the one that a lane's sum stands for, if the weights were permuted so that each
// lane holds runs of `Run` adjacent ones.
template <class Unit, int Run>
DG_DEVICE int filter_of_sum(u32 across, u32 sum) {
  return (sum / Run * Unit::kAcross + across) * Run + sum % Run;
}

// Half products leave bits to spare in their sums, and those of integers are exact. These start from the bias
// and the residual, whose loads then overlap with the first tiles'.
template <class T>
constexpr bool kStartsFromBias = kIsHalf<T> || kSame<T, i8>;

// Takes the sums that one lane of a tiled kernel holds through the epilogue. If `Pitched`, the tile has
// `pitch` rows for each line of `width` results.
template <class Problem, class Unit, int Rows, int Columns, int Run, bool Pitched = false>
struct LaneSums {
  using Index = typename Problem::Index;
  using Sums = typename Problem::Sum[Rows][Columns];
  static constexpr int kWidth = Problem::kWidth;
  static_assert(Columns % Run == 0 && Run % kWidth == 0);

  const Problem& problem;
  Index first_row;  // the wave's
  Index last_row;   // the problem's, or its instance's
  Index group_start;
  Index first_filter;  // the wave's, in its group
  bool overhangs;      // a tile may reach beyond the group's filters
  Index pitch = 0, width = 0;

  // Beyond the result a lane repeats its edge. With no branch and no store among them, all these loads can be
  // under way at once.
  DG_DEVICE void add_start(Sums& sums) const {
    DG_UNROLL
    for (int r = 0; r < Rows; ++r) {
      DG_UNROLL
      for (int c = 0; c < Columns; c += kWidth)
        problem.add_start(&sums[r][c], row_inside(r), filter_inside(c));
    }
  }

  template <class Sum>
  DG_DEVICE void add_to_row(Sum (&sums)[Columns], Span<const Sum> of_filters) const {
    DG_UNROLL
    for (int c = 0; c < Columns; c += kWidth) {
      const auto more = of_filters.template load<kWidth>(filter_inside(c));
      DG_UNROLL
      for (int i = 0; i < kWidth; ++i) sums[c + i] = plus(sums[c + i], more.v[i]);
    }
  }

  // For the same reason, several results are computed before any is stored.
  DG_DEVICE void finish(const Sums& sums) const {
    constexpr int kRuns = Columns / kWidth;
    constexpr int kAtOnce = Rows * Columns <= 64 ? Rows * kRuns
                            : Columns <= 32      ? kRuns
                            : kRuns % 2 == 0     ? kRuns / 2
                                                 : 1;
    DG_UNROLL
    for (int first = 0; first < Rows * kRuns; first += kAtOnce) {
      decltype(problem.results(sums[0], 0, 0)) results[kAtOnce];
      DG_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const int r = (first + i) / kRuns, c = (first + i) % kRuns * kWidth;
        results[i] = problem.results(&sums[r][c], row_inside(r), filter_inside(c));
      }
      DG_UNROLL
      for (int i = 0; i < kAtOnce; ++i) {
        const int r = (first + i) / kRuns, c = (first + i) % kRuns * kWidth;
        if (row(r) <= last_row && (!overhangs || filter(c) < problem.shape.filters))
          problem.store(row(r), group_start + filter(c), results[i]);
      }
    }
  }

  DG_DEVICE Index row_inside(int r) const { return least(row(r), last_row); }

 private:
  // One in the padding counts as beyond the last.
  DG_DEVICE Index row(int r) const {
    Index line = first_row + r * Unit::kDown + Unit::down();
    if constexpr (!Pitched) return line;
    const Index column = take_digit(line, pitch);
    return column < width ? line * width + column : last_row + 1;
  }
  DG_DEVICE Index filter(int c) const { return first_filter + filter_of_sum<Unit, Run>(Unit::across(), c); }
  DG_DEVICE Index filter_inside(int c) const {
    return group_start + (overhangs ? least<Index>(filter(c), problem.shape.filters - kWidth) : filter(c));
  }
};

}  // namespace dgk
