#pragma once

#include "kernels/numbers.hpp"

// What all convolution and matrix-product kernels share. Each computes result[row, filter] from a sum over
// `depth` = taps x channels, where a row is one output position. A matrix product is the case of no axes.
namespace dgk {

// An operand in the type of the sums.
template <class T>
DG_DEVICE auto summand(T x) {
  if constexpr (kSame<T, i8>) {
    return i32(x);
  } else {
    return widen(x);
  }
}

template <class T>
using SumOf = decltype(summand(T()));

// What a tap reads where there is no pixel.
template <class T, int N, int Fill>
DG_DEVICE Vec<T, N> filled() {
  Vec<T, N> all = {};
  if constexpr (Fill != 0) {
    DG_UNROLL
    for (T& element : all.v) element = Fill;
  }
  return all;
}

DG_DEVICE f32 multiply_add(f32 a, f32 b, f32 sum) { return math::fma(a, b, sum); }
DG_DEVICE f64 multiply_add(f64 a, f64 b, f64 sum) { return math::fma(a, b, sum); }
// Integers wrap around.
template <class T>
DG_DEVICE T multiply_add(T a, T b, T sum) {
  return static_cast<T>(static_cast<u64>(a) * static_cast<u64>(b) + static_cast<u64>(sum));
}

DG_DEVICE f32 plus(f32 a, f32 b) { return a + b; }
template <class T>
DG_DEVICE T plus(T a, T b) {
  return multiply_add(a, T{1}, b);
}

DG_DEVICE u32 without_sign(i32 x) { return x; }
DG_DEVICE u64 without_sign(i64 x) { return x; }

// Returns number % base and leaves number / base. Neither is negative, and unsigned division is cheaper.
template <class Index>
DG_DEVICE Index take_digit(Index& number, Index base) {
  const Index whole = number;
  number = without_sign(whole) / without_sign(base);
  return whole - number * base;
}

// The sizes of a problem. Those that are constants fold away once a kernel is inlined into its entry point.
// With `RowGroups`, it is a grouped product: one instance, whose runs of rows each have their own weights.
template <class IndexType, int Rank, bool Transposed, int RowGroups = 0>
struct Geometry {
  using Index = IndexType;
  static constexpr bool kGrouped = RowGroups > 0;
  static constexpr int kRank = Rank, kSlots = Rank > 0 ? Rank : 1;

  struct Axis {
    Index input, output, taps, stride, dilation, pad;
  };
  // A place in the input, or a step in it. A row's anchor plus a tap is the pixel that they read.
  struct Point {
    Index pixel;
    Index at[kSlots];
  };

  Index instances;  // independent products, each with weights of its own
  Index batch;
  Index groups;
  Index channels;  // of one group
  Index filters;   // of one group
  Axis axes[kSlots];
  Span<const i64> ends;  // of the runs of rows

  // Rows that have one matrix of weights. `last` is the last that has it, in this tile or a later one.
  struct RowTile {
    Index matrix, first, last;
  };

  DG_DEVICE Index row_size() const { return groups * filters; }
  DG_DEVICE Index depth() const { return taps() * channels; }

  // Of one instance. Elsewhere rows are numbered through all instances.
  DG_DEVICE Index rows() const {
    Index count = batch;
    DG_UNROLL
    for (int a = 0; a < Rank; ++a) count *= axes[a].output;
    return count;
  }

  DG_DEVICE Index matrix_of(Index row) const {
    if constexpr (!kGrouped) return row / rows();
    Index matrix = 0;
    for_each_run([&](int /*number*/, Index /*first*/, Index end) { matrix += row >= end; });
    return matrix;
  }

  DG_DEVICE Index row_tiles(Index height) const {
    if constexpr (!kGrouped) return instances * ((rows() + height - 1) / height);
    Index count = 0;
    for_each_run([&](int /*number*/, Index first, Index end) { count += tiles_of(end - first, height); });
    return count;
  }

  DG_DEVICE RowTile row_tile(Index number, Index height) const {
    if constexpr (!kGrouped) {
      const Index first = take_digit(number, (rows() + height - 1) / height) * height;
      return {number, number * rows() + first, (number + 1) * rows() - 1};
    }
    RowTile tile{};
    for_each_run([&](int matrix, Index first, Index end) {
      if (number >= 0) tile = {matrix, first + number * height, end - 1};
      number -= tiles_of(end - first, height);
    });
    return tile;
  }

  DG_DEVICE Index taps() const {
    Index count = 1;
    DG_UNROLL
    for (int a = 0; a < Rank; ++a) count *= axes[a].taps;
    return count;
  }

  DG_DEVICE Point anchor(Index row) const {
    Point point{};
    DG_UNROLL
    for (int a = Rank - 1; a >= 0; --a) {
      const Index output = take_digit(row, axes[a].output);
      point.at[a] = Transposed ? output + axes[a].pad : output * axes[a].stride - axes[a].pad;
    }
    point.pixel = Transposed ? row : pixel_at(row, point);
    return point;
  }

  DG_DEVICE Point tap(Index number) const {
    Point point{};
    DG_UNROLL
    for (int a = Rank - 1; a >= 0; --a) {
      point.at[a] = (a == 0 ? number : take_digit(number, axes[a].taps)) * axes[a].dilation;
    }
    point.pixel = pixel_at(0, point);
    return point;
  }

  // Finds the input pixel, and says whether there is one.
  DG_DEVICE bool reach(const Point& anchor, const Point& tap, Index& pixel) const {
    bool inside = true;
    pixel = Transposed ? anchor.pixel : anchor.pixel + tap.pixel;
    DG_UNROLL
    for (int a = 0; a < Rank; ++a) {
      Index at = Transposed ? anchor.at[a] - tap.at[a] : anchor.at[a] + tap.at[a];
      if constexpr (Transposed) {
        inside &= at % axes[a].stride == 0;
        at /= axes[a].stride;
        pixel = pixel * axes[a].input + at;
      }
      inside &= without_sign(at) < without_sign(axes[a].input);
    }
    return inside;
  }

 private:
  DG_DEVICE static Index tiles_of(Index count, Index height) {
    return without_sign(count + height - 1) / without_sign(height);
  }

  // Whatever `ends` holds, the runs cover each row once.
  template <class Visit>
  DG_DEVICE void for_each_run(Visit visit) const {
    Index first = 0;
    for (int number = 0; number < RowGroups; ++number) {
      const Index end =
          number + 1 == RowGroups ? batch : Index(least<i64>(greatest<i64>(ends[number], first), batch));
      visit(number, first, end);
      first = end;
    }
  }

  DG_DEVICE Index pixel_at(Index image, const Point& point) const {
    DG_UNROLL
    for (int a = 0; a < Rank; ++a) image = image * axes[a].input + point.at[a];
    return image;
  }
};

// A batch of matrices with contiguous rows. `start(number)` is the offset of one, and `step` that between
// rows.
template <class T, class Index, class Start>
struct Matrices {
  using Element = T;

  Span<const T> data;
  Index step;
  Start start;
};

template <class Index, class T, class Start>
DG_DEVICE Matrices<T, Index, Start> matrices(Span<const T> data, i64 step, Start start) {
  return {data, Index(step), start};
}

// The epilogue is three generated functions of a row and the first of `Width` adjacent filters:
//   start(row, filter)            the bias, and any residual that may be added first
//   finish(row, filter, sums)     the results, which are half as many behind a gate; it stores nothing
//   store(row, filter, results)
template <int Width, int Fill, class GeometryType, class X, class Weights, class Start, class Finish,
          class Store>
struct Contraction {
  using Shape = GeometryType;
  using Operand = typename X::Element;
  using Sum = SumOf<Operand>;
  using Index = typename GeometryType::Index;
  using Point = typename GeometryType::Point;
  static constexpr int kWidth = Width, kFill = Fill;

  GeometryType shape;
  X x;              // a row for each pixel
  Weights weights;  // a row for each filter, unless a kernel says otherwise
  Start start;
  Finish finish;
  Store store;

  // Where an instance's pixels would start, since they are numbered through all instances.
  DG_DEVICE Index x_origin(Index matrix) const {
    return GeometryType::kGrouped ? x.start(0) : x.start(matrix) - matrix * shape.rows() * x.step;
  }

  DG_DEVICE void add_start(Sum* sums, Index row, Index filter) const {
    const Vec<Sum, Width> first = start(row, filter);
    DG_UNROLL
    for (int i = 0; i < Width; ++i) sums[i] = plus(sums[i], first.v[i]);
  }

  DG_DEVICE auto results(const Sum* sums, Index row, Index filter) const {
    Vec<Sum, Width> given;
    DG_UNROLL
    for (int i = 0; i < Width; ++i) given.v[i] = sums[i];
    return finish(row, filter, given);
  }

  DG_DEVICE void end(Sum* sums, Index row, Index filter) const {
    add_start(sums, row, filter);
    store(row, filter, results(sums, row, filter));
  }
};

template <int Width, int Fill, class Shape, class X, class Weights, class Start, class Finish, class Store>
DG_DEVICE auto contraction(Shape shape, X x, Weights weights, Start start, Finish finish, Store store) {
  return Contraction<Width, Fill, Shape, X, Weights, Start, Finish, Store>{shape, x,      weights,
                                                                           start, finish, store};
}

// Calls `work` for each number below `count`, spread over all threads of the grid.
template <int Threads, class Index, class Work>
DG_DEVICE void for_each_item(Index count, const Work& work) {
  const Index stride = static_cast<Index>(block_count(0)) * Threads;
  for (Index item = static_cast<Index>(block_id(0)) * Threads + thread_id(); item < count; item += stride) {
    work(item);
  }
}

}  // namespace dgk
