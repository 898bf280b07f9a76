#pragma once

#include "kernels/contraction.hpp"

// Convolutions and matrix products that need no shared memory.
namespace dgk {

// One thread for each result. It takes every problem, and the tuner checks all other kernels against it.
template <int Threads, class Problem>
DG_DEVICE void direct_contraction(const Problem& problem) {
  using Index = typename Problem::Index;
  const auto& shape = problem.shape;
  for_each_item<Threads>(shape.instances * shape.rows() * shape.row_size(), [&](Index row) {
    const Index filter = take_digit(row, shape.row_size());
    const Index first_channel = filter / shape.filters * shape.channels;
    const Index first_weight = (row / shape.rows() * shape.row_size() + filter) * shape.depth();
    const auto anchor = shape.anchor(row);
    typename Problem::Sum sum = 0;
    for (Index tap = 0; tap < shape.taps(); ++tap) {
      Index pixel;
      if (!shape.reach(anchor, shape.tap(tap), pixel)) continue;
      for (Index channel = 0; channel < shape.channels; ++channel) {
        sum = multiply_add(widen(problem.x[pixel * shape.pixel_size() + first_channel + channel]),
                           widen(problem.weights[first_weight + tap * shape.channels + channel]), sum);
      }
    }
    problem.epilogue.template finish<1>(&sum, row * shape.row_size(), filter);
  });
}

// For products with few rows: `Lanes` threads share each sum, and read `Width` elements at a time.
template <int Threads, int Lanes, int Width, int Unroll, class Problem>
DG_DEVICE void gemv(const Problem& problem) {
  using Index = typename Problem::Index;
  using Sum = typename Problem::Sum;
  const auto& shape = problem.shape;
  const Index results = shape.instances * shape.batch * shape.filters;
  // Whole waves take part in the shuffles.
  for_each_item<Threads>((results * Lanes + kWaveSize - 1) / kWaveSize * kWaveSize, [&](Index result) {
    const Index lane = take_digit<Index>(result, Lanes);
    Index row = least(result, results - 1);
    const Index filter = take_digit(row, shape.filters);
    const Index first_weight = (row / shape.batch * shape.filters + filter) * shape.channels;
    Sum sum = 0;
    if (lane == 0) problem.epilogue.template add<1>(&sum, row * shape.filters, filter);
    for (Index start = 0; start < shape.channels; start += Unroll * Lanes * Width) {
      Vec<typename Problem::Operand, Width> x[Unroll] = {}, weights[Unroll] = {};
      DG_UNROLL
      for (int u = 0; u < Unroll; ++u) {
        const Index channel = start + (u * Lanes + lane) * Width;
        if (channel >= shape.channels) continue;
        x[u] = problem.x.template load<Width>(row * shape.channels + channel);
        weights[u] = problem.weights.template load<Width>(first_weight + channel);
      }
      DG_UNROLL
      for (int u = 0; u < Unroll; ++u) {
        DG_UNROLL
        for (int i = 0; i < Width; ++i) sum = multiply_add(widen(x[u].v[i]), widen(weights[u].v[i]), sum);
      }
    }
    DG_UNROLL
    for (int distance = Lanes / 2; distance > 0; distance /= 2) sum += shuffle_xor(sum, distance);
    if (lane == 0 && result < results) problem.epilogue.template store<1>(&sum, row * shape.filters, filter);
  });
}

// For short sums: a thread computes `Width` adjacent filters of `Rows` rows, from weights that lie as
// [depth, groups x filters]. If `Depthwise`, each filter has one channel to itself. Otherwise the thread's
// filters are in one group, whose channels it reads `Channels` at a time. `Unroll` divides the taps.
template <int Threads, int Rows, int Width, bool Depthwise, int Channels, int Unroll, class Problem>
DG_DEVICE void channelwise_contraction(const Problem& problem) {
  using Index = typename Problem::Index;
  constexpr int kInputs = Depthwise ? Width : Channels;
  const auto& shape = problem.shape;
  const Index runs = shape.row_size() / Width;
  for_each_item<Threads>((shape.rows() + Rows - 1) / Rows * runs, [&](Index item) {
    const Index filter = take_digit(item, runs) * Width;
    const Index first_channel = filter / shape.filters * shape.channels;
    typename Problem::Point anchors[Rows];
    DG_UNROLL
    for (int r = 0; r < Rows; ++r) anchors[r] = shape.anchor(least(item * Rows + r, shape.rows() - 1));

    typename Problem::Sum sums[Rows][Width] = {};
    const auto add_products = [&](Index tap, Index channel) {
      Vec<typename Problem::Operand, kInputs> x[Rows] = {};
      DG_UNROLL
      for (int r = 0; r < Rows; ++r) {
        Index pixel;
        if (!shape.reach(anchors[r], shape.tap(tap), pixel)) continue;
        x[r] = problem.x.template load<kInputs>(pixel * shape.pixel_size() + first_channel + channel);
      }
      DG_UNROLL
      for (int c = 0; c < Channels; ++c) {
        const Index k = tap * shape.channels + channel + c;
        const auto weights = problem.weights.template load<Width>(k * shape.row_size() + filter);
        DG_UNROLL
        for (int i = 0; i < Rows * Width; ++i) {
          auto& sum = sums[i / Width][i % Width];
          sum = multiply_add(widen(x[i / Width].v[Depthwise ? i % Width : c]), widen(weights.v[i % Width]),
                             sum);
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
      if (row < shape.rows())
        problem.epilogue.template finish<Width>(sums[r], row * shape.row_size(), filter);
    }
  });
}

// [count, rows, columns] -> [count, columns, rows], for weights that are not known before the run.
template <int Threads, class T>
DG_DEVICE void transpose_matrices(Span<const T> from, Span<T> to, i64 count, i64 rows, i64 columns) {
  for_each_item<Threads>(count * rows * columns, [&](i64 item) {
    i64 matrix = item;
    const i64 row = take_digit(matrix, rows);
    const i64 column = take_digit(matrix, columns);
    to[item] = from[(matrix * rows + row) * columns + column];
  });
}

}  // namespace dgk
