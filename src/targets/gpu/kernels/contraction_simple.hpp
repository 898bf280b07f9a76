#pragma once

#include "kernels/shared_sums.hpp"

// Convolutions and matrix products that keep no tiles in shared memory.
namespace dgk {

// One thread for each result. It takes every problem, and the tuner checks all other kernels against it.
template <int Threads, class Problem>
DG_DEVICE void direct_contraction(const Problem& problem) {
  using Index = typename Problem::Index;
  const auto& shape = problem.shape;
  constexpr int kWidth = Problem::kWidth;
  const Index runs = shape.row_size() / kWidth;
  for_each_item<Threads>(shape.instances * shape.rows() * runs, [&](Index row) {
    const Index filter = take_digit(row, runs) * kWidth;
    const Index instance = shape.matrix_of(row);
    const Index first_channel = problem.x_origin(instance) + filter / shape.filters * shape.channels;
    const Index first_weight = problem.weights.start(instance) + filter * problem.weights.step;
    const auto anchor = shape.anchor(row);
    typename Problem::Sum sums[kWidth] = {};
    for (Index tap = 0; tap < shape.taps(); ++tap) {
      Index pixel;
      const bool inside = shape.reach(anchor, shape.tap(tap), pixel);
      if (!inside && Problem::kFill == 0) continue;
      for (Index channel = 0; channel < shape.channels; ++channel) {
        const typename Problem::Sum x =
            inside ? summand(problem.x.data[pixel * problem.x.step + first_channel + channel])
                   : Problem::kFill;
        const Index weight = first_weight + tap * shape.channels + channel;
        DG_UNROLL
        for (int i = 0; i < kWidth; ++i)
          sums[i] =
              multiply_add(x, summand(problem.weights.data[weight + i * problem.weights.step]), sums[i]);
      }
    }
    problem.end(sums, row, filter);
  });
}

// For products with few rows: `Lanes` threads share each sum, and read `Width` elements at a time.
template <int Threads, int Lanes, int Width, int Unroll, class Problem>
DG_DEVICE void gemv(const Problem& problem) {
  using Index = typename Problem::Index;
  using Sum = typename Problem::Sum;
  const auto& shape = problem.shape;
  constexpr int kFilters = Problem::kWidth;
  share_sums<Threads, Lanes>(problem, [&](Sum* sums, Index row, Index filter, Index lane) {
    const Index instance = shape.matrix_of(row);
    const Index first_x = problem.x_origin(instance) + row * problem.x.step;
    const Index first_weight = problem.weights.start(instance) + filter * problem.weights.step;
    for (Index start = 0; start < shape.channels; start += Unroll * Lanes * Width) {
      Vec<typename Problem::Operand, Width> x[Unroll] = {}, weights[Unroll][kFilters] = {};
      DG_UNROLL
      for (int u = 0; u < Unroll; ++u) {
        const Index channel = start + (u * Lanes + lane) * Width;
        if (channel >= shape.channels) continue;
        x[u] = problem.x.data.template load<Width>(first_x + channel);
        DG_UNROLL
        for (int f = 0; f < kFilters; ++f)
          weights[u][f] =
              problem.weights.data.template load<Width>(first_weight + f * problem.weights.step + channel);
      }
      DG_UNROLL
      for (int u = 0; u < Unroll; ++u) {
        DG_UNROLL
        for (int i = 0; i < kFilters * Width; ++i) {
          Sum& sum = sums[i / Width];
          sum = multiply_add(summand(x[u].v[i % Width]), summand(weights[u][i / Width].v[i % Width]), sum);
        }
      }
    }
  });
}

// For short sums: a thread computes kWidth adjacent filters of `Rows` rows, from weights that lie as
// [depth, groups x filters]. If `Depthwise`, each filter has one channel to itself. Otherwise the thread's
// filters are in one group, whose channels it reads `Channels` at a time. `Unroll` divides the taps.
template <int Threads, int Rows, bool Depthwise, int Channels, int Unroll, class Problem>
DG_DEVICE void channelwise_contraction(const Problem& problem) {
  using Index = typename Problem::Index;
  constexpr int kWidth = Problem::kWidth;
  constexpr int kInputs = Depthwise ? kWidth : Channels;
  const auto& shape = problem.shape;
  const Index runs = shape.row_size() / kWidth;
  for_each_item<Threads>((shape.rows() + Rows - 1) / Rows * runs, [&](Index item) {
    const Index filter = take_digit(item, runs) * kWidth;
    const Index first_channel = problem.x_origin(0) + filter / shape.filters * shape.channels;
    typename Problem::Point anchors[Rows];
    DG_UNROLL
    for (int r = 0; r < Rows; ++r) anchors[r] = shape.anchor(least(item * Rows + r, shape.rows() - 1));

    typename Problem::Sum sums[Rows][kWidth] = {};
    const auto add_products = [&](Index tap, Index channel) {
      Vec<typename Problem::Operand, kInputs> x[Rows];
      DG_UNROLL
      for (int r = 0; r < Rows; ++r) {
        Index pixel;
        x[r] = filled<typename Problem::Operand, kInputs, Problem::kFill>();
        if (!shape.reach(anchors[r], shape.tap(tap), pixel)) continue;
        x[r] = problem.x.data.template load<kInputs>(pixel * problem.x.step + first_channel + channel);
      }
      DG_UNROLL
      for (int c = 0; c < Channels; ++c) {
        const Index k = tap * shape.channels + channel + c;
        const auto weights = problem.weights.data.template load<kWidth>(problem.weights.start(0) +
                                                                        k * problem.weights.step + filter);
        DG_UNROLL
        for (int i = 0; i < Rows * kWidth; ++i) {
          auto& sum = sums[i / kWidth][i % kWidth];
          sum = multiply_add(summand(x[i / kWidth].v[Depthwise ? i % kWidth : c]),
                             summand(weights.v[i % kWidth]), sum);
        }
      }
    };
    for (Index tap = 0; tap < shape.taps(); tap += Unroll) {
      for (Index channel = 0; channel < shape.channels; channel += Channels) {
        DG_UNROLL
        for (int u = 0; u < Unroll; ++u) add_products(tap + u, channel);
      }
    }

    DG_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const Index row = item * Rows + r;
      if (row < shape.rows()) problem.end(sums[r], row, filter);
    }
  });
}

}  // namespace dgk
