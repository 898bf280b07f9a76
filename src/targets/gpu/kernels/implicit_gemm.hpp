#pragma once

#include "kernels/exchange.hpp"
#include "kernels/lane_sums.hpp"
#include "kernels/tile_copy.hpp"

// A convolution as a matrix product whose left operand is gathered from the input, one tile at a time.
namespace dgk {

template <class UnitType, int Rows, int Columns, int Depth, int WavesDown, int WavesAcross, int CopyWaves,
          int Stages, int Splits, int LoadWidth, int Run, bool ReusedInput, bool BlockPerTile>
struct Tiling {
  using Unit = UnitType;
  // The tile that a block computes, one step along its sums, and how the block's waves divide the tile.
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth;
  static constexpr int kWavesDown = WavesDown, kWavesAcross = WavesAcross;
  // Further waves that only copy, so that the others never stop multiplying. With none, all waves do both.
  static constexpr int kCopyWaves = CopyWaves;
  static constexpr int kStages = Stages;        // the steps that shared memory holds
  static constexpr int kSplits = Splits;        // the blocks that share the sums of one tile
  static constexpr int kLoadWidth = LoadWidth;  // the elements moved at once
  // A lane's columns stand for runs of this many adjacent filters, so that it can store them from its
  // registers.
  static constexpr int kRun = Run;
  static constexpr bool kReusedInput =
      ReusedInput;  // the taps read it often enough to keep it in the L1 cache
  static constexpr bool kBlockPerTile = BlockPerTile;  // the grid has a block for each tile and split
};

// Hides from NVIDIA's compiler how the value came about.
template <class Index>
DG_DEVICE void make_opaque([[maybe_unused]] Index& value) {
#if DG_CUDA
  if constexpr (sizeof(Index) == 4) asm volatile("" : "+r"(value));
#endif
}

// Keeps AMD's compiler from putting off the computation of the value.
template <class Index>
DG_DEVICE void compute_here([[maybe_unused]] Index& value) {
#if DG_HIP
  asm volatile("" : "+v"(value));
#endif
}

// Where the blocks of a tile meet. The counters are 0 between launches.
template <class Sum>
struct SplitSpace {
  Span<Sum> partial_sums;
  i64* counters;
};

// One block's work on one tile.
template <class Tiling, class Problem>
class ImplicitGemm {
  using Unit = typename Tiling::Unit;
  using T = typename Problem::Operand;
  using Sum = typename Problem::Sum;
  using Index = typename Problem::Index;
  using Stage = Tile<T, Tiling::kDepth>;  // the rows of the input, then those of the weights

  static constexpr int kThreads = Tiling::kWavesDown * Tiling::kWavesAcross * kWaveSize;
  static constexpr int kCopyThreads = Tiling::kCopyWaves > 0 ? Tiling::kCopyWaves * kWaveSize : kThreads;
  static constexpr int kWaveRows = Tiling::kRows / Tiling::kWavesDown;
  static constexpr int kWaveColumns = Tiling::kColumns / Tiling::kWavesAcross;
  static constexpr int kLaneRows = kWaveRows / Unit::kDown;
  static constexpr int kLaneColumns = kWaveColumns / Unit::kAcross;
  static constexpr int kRun = Tiling::kRun;

  static constexpr int kLoad = Tiling::kLoadWidth;
  using Pieces = TilePieces<kCopyThreads, Tiling::kDepth, kLoad>;
  static constexpr int kInputPieces = Pieces::template kCount<Tiling::kRows>;
  static constexpr int kWeightPieces = Pieces::template kCount<Tiling::kColumns>;
  static constexpr int kLookAhead = Tiling::kStages - 1 - Unit::kTilesInFlight;
  static constexpr bool kAddFirst = kStartsFromBias<T>;

 public:
  DG_DEVICE static Index count(const Problem& problem) {
    return problem.shape.row_tiles(Tiling::kRows) * problem.shape.groups * column_tiles(problem) *
           Tiling::kSplits;
  }

  DG_DEVICE ImplicitGemm(const Problem& problem, Span<T> shared, Index number)
      : problem_(problem), shared_(shared) {
    const auto& shape = problem.shape;
    split_ = take_digit<Index>(number, Tiling::kSplits);
    tile_ = number;
    first_filter_ = take_digit(number, column_tiles(problem)) * Tiling::kColumns;
    group_ = take_digit(number, shape.groups);
    const auto rows = shape.row_tile(number, Tiling::kRows);
    instance_ = rows.matrix;
    first_row_ = rows.first;
    last_row_ = rows.last;
  }

  DG_DEVICE void run(SplitSpace<Sum> space) {
    if (Tiling::kCopyWaves > 0 && thread_id() >= kThreads) {
      take_steps<true, false>();
      if (Tiling::kSplits > 1) arrives_last(space);
      return;
    }
    take_steps<Tiling::kCopyWaves == 0, true>();
    if constexpr (Tiling::kSplits > 1) {
      if (!join_splits(space)) return;
    }
    if (!kAddFirst) lane_sums().add_start(sums_);
    lane_sums().finish(sums_);
  }

 private:
  DG_DEVICE static Index column_tiles(const Problem& problem) {
    return (problem.shape.filters + Tiling::kColumns - 1) / Tiling::kColumns;
  }

  DG_DEVICE static u32 thread() { return thread_id() % kThreads; }
  DG_DEVICE static int wave_row() { return thread() / kWaveSize / Tiling::kWavesAcross * kWaveRows; }
  DG_DEVICE static int wave_column() { return thread() / kWaveSize % Tiling::kWavesAcross * kWaveColumns; }

  DG_DEVICE static int filter_of_column(u32 column) {
    const u32 run = column % kWaveColumns / Unit::kAdjacent;
    const u32 sum = run / Unit::kAcross * Unit::kAdjacent + column % Unit::kAdjacent;
    return column / kWaveColumns * kWaveColumns + filter_of_sum<Unit, kRun>(run % Unit::kAcross, sum);
  }

  DG_DEVICE Stage stage(int number) const {
    return Stage{shared_}.from(number * (Tiling::kRows + Tiling::kColumns));
  }

  // Each split takes at least one step, if only over zeros: a loop that may be skipped makes the compiler
  // wait after every wgmma.
  DG_DEVICE Index all_steps() const {
    const Index steps = (problem_.shape.depth() + Tiling::kDepth - 1) / Tiling::kDepth;
    return steps > Tiling::kSplits ? steps : Tiling::kSplits;
  }

  template <bool Copies, bool Multiplies>
  DG_DEVICE void take_steps() {
    const Index first = all_steps() * split_ / Tiling::kSplits;
    const Index steps = all_steps() * (split_ + 1) / Tiling::kSplits - first;
    if constexpr (Copies) {
      locate_pieces();
      DG_UNROLL
      for (int step = 0; step < kLookAhead; ++step) {
        if (step < steps) {
          start_copies(first + step, step);
          land_copies(step);
        }
        end_copy_group();
      }
    }
    if constexpr (Multiplies) {
      if (kAddFirst && split_ == 0) lane_sums().add_start(sums_);
      Unit::settle(sums_);
    }

    int current = 0, next = kLookAhead;
    Index step = 0;
    DG_NO_UNROLL
    do {
      const bool more = Copies && step + kLookAhead < steps;
      if constexpr (Copies) {
        await_copy_groups<kLookAhead - 1>();
        Unit::publish();
      }
      sync_block();
      if (more) start_copies(first + step + kLookAhead, next);
      if (Copies) end_copy_group();
      if constexpr (Multiplies) {
        Unit::multiply(sums_, stage(current).from(wave_row()),
                       stage(current).from(Tiling::kRows + wave_column()));
      }
      if (more) land_copies(next);
      current = current + 1 == Tiling::kStages ? 0 : current + 1;
      next = next + 1 == Tiling::kStages ? 0 : next + 1;
    } while (++step < steps);
    if constexpr (Multiplies) Unit::settle(sums_);
    // The unit has read both operands as half of what they are.
    if constexpr (Multiplies && kSame<T, f8> && DG_FLOAT8_MI300 && !kSame<Unit, Fma>) {
      DG_UNROLL
      for (int i = 0; i < kLaneRows * kLaneColumns; ++i) sums_[i / kLaneColumns][i % kLaneColumns] *= 4;
    }
  }

  // Beyond the last row or filter a tile repeats it, which spares the copies a test.
  DG_DEVICE void locate_pieces() {
    const auto& shape = problem_.shape;
    first_channel_ = problem_.x_origin(instance_) + group_ * shape.channels;
    DG_UNROLL
    for (int i = 0; i < kInputPieces; ++i)
      anchors_[i] = shape.anchor(least(first_row_ + Pieces::row(i), last_row_));
    DG_UNROLL
    for (int i = 0; i < kWeightPieces; ++i) {
      // NVRTC 13.0 drops a mask from the permutation if it knows that some bits of the row are constant.
      int column = Pieces::row(i);
      make_opaque(column);
      Index filter = first_filter_ + filter_of_column(column);
      if (shape.filters % Tiling::kColumns != 0) filter = least(filter, shape.filters - 1);
      first_weights_[i] =
          problem_.weights.start(instance_) + (group_ * shape.filters + filter) * problem_.weights.step;
      make_opaque(first_weights_[i]);  // or it is worked out again in every step
    }
  }

  DG_DEVICE void start_copies(Index step, int number) {
    const auto& shape = problem_.shape;
    const Index k = step * Tiling::kDepth + Pieces::depth();
    const bool in_depth = shape.depth() == all_steps() * Tiling::kDepth || k < shape.depth();
    Index tap_number = k;
    const Index channel = first_channel_ + (shape.taps() == 1 ? k : take_digit(tap_number, shape.channels));
    const auto tap = shape.tap(shape.taps() == 1 ? 0 : tap_number);
#if DG_AMD
    // All offsets come before the first load. Their multiply-adds read a spare register, and would wait if a
    // load were on its way to that one.
    Index offsets[kInputPieces];
    DG_UNROLL
    for (int i = 0; i < kInputPieces; ++i) {
      Index pixel;
      const bool inside = shape.reach(anchors_[i], tap, pixel);
      offsets[i] = inside & in_depth ? pixel * problem_.x.step + channel : -1;
      compute_here(offsets[i]);
    }
    Pieces::template for_each<Tiling::kRows>(stage(number), [&](int i, T* to) {
      input_.start(i, to, problem_.x.data, offsets[i], offsets[i] >= 0);
    });
#else
    Pieces::template for_each<Tiling::kRows>(stage(number), [&](int i, T* to) {
      Index pixel;
      const bool inside = shape.reach(anchors_[i], tap, pixel);
      input_.start(i, to, problem_.x.data, pixel * problem_.x.step + channel, inside & in_depth);
    });
#endif
    Pieces::template for_each<Tiling::kColumns>(stage(number).from(Tiling::kRows), [&](int i, T* to) {
      weights_.start(i, to, problem_.weights.data, first_weights_[i] + k, in_depth);
    });
  }

  DG_DEVICE void land_copies(int number) const {
    Pieces::template for_each<Tiling::kRows>(stage(number), [&](int i, T* to) { input_.land(i, to); });
    Pieces::template for_each<Tiling::kColumns>(stage(number).from(Tiling::kRows),
                                                [&](int i, T* to) { weights_.land(i, to); });
  }

  DG_DEVICE auto lane_sums() const {
    const auto& shape = problem_.shape;
    return LaneSums<Problem, Unit, kLaneRows, kLaneColumns, kRun>{problem_,
                                                                  first_row_ + wave_row(),
                                                                  last_row_,
                                                                  group_ * shape.filters,
                                                                  first_filter_ + wave_column(),
                                                                  shape.filters % Tiling::kColumns != 0};
  }

  // True in the block that ends last. It adds the splits in their own order, so timing never shows.
  DG_DEVICE bool join_splits(SplitSpace<Sum> space) {
    constexpr int kRuns = kLaneRows * kLaneColumns / 4;
    const auto place = [&](Index split, int run) {
      return (((tile_ * Tiling::kSplits + split) * kRuns + run) * kThreads + thread()) * 4;
    };
    const auto sum = [&](int run, int i) -> Sum& {
      return sums_[(4 * run + i) / kLaneColumns][(4 * run + i) % kLaneColumns];
    };
    DG_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      const Vec<Sum, 4> part = {{sum(run, 0), sum(run, 1), sum(run, 2), sum(run, 3)}};
      space.partial_sums.template store<4>(place(split_, run), part);
    }
    if (!arrives_last(space)) return false;
    DG_UNROLL
    for (int run = 0; run < kRuns; ++run) {
      DG_UNROLL
      for (int split = 0; split < Tiling::kSplits; ++split) {
        const Vec<Sum, 4> part = space.partial_sums.template load<4>(place(split, run));
        DG_UNROLL
        for (int i = 0; i < 4; ++i) sum(run, i) = split == 0 ? part.v[i] : sum(run, i) + part.v[i];
      }
    }
    return true;
  }

  DG_DEVICE bool arrives_last(SplitSpace<Sum> space) const {
    return dgk::arrives_last(space.counters + tile_, Tiling::kSplits, *reinterpret_cast<bool*>(shared_.data));
  }

  const Problem& problem_;
  Span<T> shared_;
  Index tile_, split_, instance_, group_, first_filter_, first_row_, last_row_, first_channel_;
  typename Problem::Point anchors_[kInputPieces];
  Index first_weights_[kWeightPieces];
  TileCopy<T, kLoad, kInputPieces, Tiling::kReusedInput, Problem::kFill> input_;
  TileCopy<T, kLoad, kWeightPieces, false> weights_;
  Sum sums_[kLaneRows][kLaneColumns] = {};
};

// The kernel has no static shared memory, so its dynamic part starts on the 1024 bytes that wgmma needs.
template <class Tiling, class Problem>
DG_DEVICE void implicit_gemm(const Problem& problem, int shared_bytes,
                             SplitSpace<typename Problem::Sum> space) {
  using T = typename Problem::Operand;
  using Index = typename Problem::Index;
  using Gemm = ImplicitGemm<Tiling, Problem>;
  const Span<T> shared = {reinterpret_cast<T*>(dynamic_shared()), shared_bytes / static_cast<int>(sizeof(T))};
  const Index count = Gemm::count(problem);
  for (Index number = block_id(0); number < count; number += block_count(0)) {
    Gemm(problem, shared, number).run(space);
    if (Tiling::kBlockPerTile) break;
    sync_block();
  }
}

}  // namespace dgk
