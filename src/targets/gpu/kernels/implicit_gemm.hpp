#pragma once

#include "kernels/matrix_units.hpp"

// A convolution as a matrix product whose left operand is gathered from the input, one tile at a time.
namespace dgk {

template <class UnitType, int Rows, int Columns, int Depth, int WavesDown, int WavesAcross, int CopyWaves,
          int Stages, int Splits, int LoadWidth, int StoreWidth, bool ReusedInput, bool BlockPerTile>
struct Tiling {
  using Unit = UnitType;
  // The tile that a block computes, one step along its sums, and how the block's waves divide the tile.
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth;
  static constexpr int kWavesDown = WavesDown, kWavesAcross = WavesAcross;
  // Further waves that only copy, so that the others never stop multiplying. With none, all waves do both.
  static constexpr int kCopyWaves = CopyWaves;
  static constexpr int kStages = Stages;  // the steps that shared memory holds
  static constexpr int kSplits = Splits;  // the blocks that share the sums of one tile
  // Elements moved at once. They divide the channels and the filters of a group.
  static constexpr int kLoadWidth = LoadWidth, kStoreWidth = StoreWidth;
  static constexpr bool kReusedInput =
      ReusedInput;  // the taps read it often enough to keep it in the L1 cache
  static constexpr bool kBlockPerTile = BlockPerTile;  // the grid has a block for each tile and split
};

// Moves a thread's `Count` pieces of a tile to shared memory. They are there after `land` and the end of the
// copy group: NVIDIA's hardware copies in the background, and elsewhere the pieces wait in registers.
template <class T, int Width, int Count, bool Reused>
class TileCopy {
 public:
  template <class Index>
  DG_DEVICE void start([[maybe_unused]] int piece, [[maybe_unused]] T* to, Span<const T> from, Index offset,
                       bool valid) {
#if DG_MATRIX_MMA
    if constexpr (kInBackground) {
      return start_copy<Width * sizeof(T), Reused>(to, valid ? from.at(offset, Width) : from.data + offset,
                                                   valid);
    }
#endif
    held_[piece] = valid ? from.template load<Width>(offset) : Vec<T, Width>{};
  }

  DG_DEVICE void land(int piece, T* to) const {
    const Span<T> place = {to, Width};
    if constexpr (!kInBackground) place.template store<Width>(0, held_[piece]);
  }

 private:
#if DG_MATRIX_MMA
  static constexpr bool kInBackground = Width * sizeof(T) >= 4;
#else
  static constexpr bool kInBackground = false;
#endif
  Vec<T, Width> held_[Count];
};

#if !DG_MATRIX_MMA
DG_DEVICE void end_copy_group() {}
template <int Pending>
DG_DEVICE void await_copy_groups() {}
#endif

// Hides from NVIDIA's compiler how the value came about.
template <class Index>
DG_DEVICE void make_opaque([[maybe_unused]] Index& value) {
#if DG_CUDA
  if constexpr (sizeof(Index) == 4) asm volatile("" : "+r"(value));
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
  // A lane's columns stand for runs of adjacent filters, so that it can store them from its registers.
  static constexpr int kWidestStore = 16 / sizeof(typename Problem::Result);
  static constexpr int kRun = kWidestStore < kLaneColumns ? kWidestStore : kLaneColumns;
  static constexpr int kStore = Tiling::kStoreWidth < kRun ? Tiling::kStoreWidth : kRun;

  // A thread copies the same piece of every kRowsAtOnce-th row.
  static constexpr int kLoad = Tiling::kLoadWidth;
  static constexpr int kRowsAtOnce = kCopyThreads * kLoad / Tiling::kDepth;
  static constexpr int kInputPieces = (Tiling::kRows + kRowsAtOnce - 1) / kRowsAtOnce;
  static constexpr int kWeightPieces = (Tiling::kColumns + kRowsAtOnce - 1) / kRowsAtOnce;
  static constexpr int kLookAhead = Tiling::kStages - 1 - Unit::kTilesInFlight;
  // Half products leave bits to spare in their sums, so these start from the bias and the residual, whose
  // loads then overlap with the first tiles'.
  static constexpr bool kAddFirst = sizeof(T) == 2;

 public:
  DG_DEVICE static Index count(const Problem& problem) {
    return problem.shape.instances * row_tiles(problem) * problem.shape.groups * column_tiles(problem) *
           Tiling::kSplits;
  }

  DG_DEVICE ImplicitGemm(const Problem& problem, Span<T> shared, Index number)
      : problem_(problem), shared_(shared) {
    const auto& shape = problem.shape;
    split_ = take_digit<Index>(number, Tiling::kSplits);
    tile_ = number;
    first_filter_ = take_digit(number, column_tiles(problem)) * Tiling::kColumns;
    group_ = take_digit(number, shape.groups);
    first_row_ = take_digit(number, row_tiles(problem)) * Tiling::kRows;
    instance_ = number;
    first_row_ += instance_ * shape.rows();
    last_row_ = (instance_ + 1) * shape.rows() - 1;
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
    if (!kAddFirst) add_bias_and_residual();
    store_results();
  }

 private:
  DG_DEVICE static Index row_tiles(const Problem& problem) {
    return (problem.shape.rows() + Tiling::kRows - 1) / Tiling::kRows;
  }
  DG_DEVICE static Index column_tiles(const Problem& problem) {
    return (problem.shape.filters + Tiling::kColumns - 1) / Tiling::kColumns;
  }

  DG_DEVICE static u32 thread() { return thread_id() % kThreads; }
  DG_DEVICE static int wave_row() { return thread() / kWaveSize / Tiling::kWavesAcross * kWaveRows; }
  DG_DEVICE static int wave_column() { return thread() / kWaveSize % Tiling::kWavesAcross * kWaveColumns; }
  DG_DEVICE static u32 first_piece() { return thread_id() % kCopyThreads * kLoad; }
  DG_DEVICE static int piece_row(int piece) { return piece * kRowsAtOnce + first_piece() / Tiling::kDepth; }
  DG_DEVICE static int piece_depth() { return first_piece() % Tiling::kDepth; }

  // Among its wave's filters, the one that a lane's sum stands for.
  DG_DEVICE static int filter_of_sum(u32 across, u32 sum) {
    return (sum / kRun * Unit::kAcross + across) * kRun + sum % kRun;
  }
  DG_DEVICE static int filter_of_column(u32 column) {
    const u32 run = column % kWaveColumns / Unit::kAdjacent;
    const u32 sum = run / Unit::kAcross * Unit::kAdjacent + column % Unit::kAdjacent;
    return column / kWaveColumns * kWaveColumns + filter_of_sum(run % Unit::kAcross, sum);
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
      if (kAddFirst && split_ == 0) add_bias_and_residual();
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
  }

  // Beyond the last row or filter a tile repeats it, which spares the copies a test.
  DG_DEVICE void locate_pieces() {
    const auto& shape = problem_.shape;
    DG_UNROLL
    for (int i = 0; i < kInputPieces; ++i)
      anchors_[i] = shape.anchor(least(first_row_ + piece_row(i), last_row_));
    DG_UNROLL
    for (int i = 0; i < kWeightPieces; ++i) {
      // NVRTC 13.0 drops a mask from the permutation if it knows that some bits of the row are constant.
      int column = piece_row(i);
      make_opaque(column);
      Index filter = first_filter_ + filter_of_column(column);
      if (shape.filters % Tiling::kColumns != 0) filter = least(filter, shape.filters - 1);
      first_weights_[i] = ((instance_ * shape.groups + group_) * shape.filters + filter) * shape.depth();
      make_opaque(first_weights_[i]);  // or it is worked out again in every step
    }
  }

  // Calls `visit` with the number and the place of each of the thread's pieces among a tile's `Rows` rows.
  template <int Rows, class Visit>
  DG_DEVICE static void for_each_piece(Stage tile, const Visit& visit) {
    DG_UNROLL
    for (int i = 0; i * kRowsAtOnce < Rows; ++i) {
      if (piece_row(i) < Rows) visit(i, tile.template at<kLoad>(piece_row(i), piece_depth()));
    }
  }

  DG_DEVICE void start_copies(Index step, int number) {
    const auto& shape = problem_.shape;
    const Index k = step * Tiling::kDepth + piece_depth();
    const bool in_depth = shape.depth() == all_steps() * Tiling::kDepth || k < shape.depth();
    Index tap_number = k;
    const Index channel =
        group_ * shape.channels + (shape.taps() == 1 ? k : take_digit(tap_number, shape.channels));
    const auto tap = shape.tap(shape.taps() == 1 ? 0 : tap_number);
    for_each_piece<Tiling::kRows>(stage(number), [&](int i, T* to) {
      Index pixel;
      const bool inside = shape.reach(anchors_[i], tap, pixel);
      input_.start(i, to, problem_.x, pixel * shape.pixel_size() + channel, inside & in_depth);
    });
    for_each_piece<Tiling::kColumns>(stage(number).from(Tiling::kRows), [&](int i, T* to) {
      weights_.start(i, to, problem_.weights, first_weights_[i] + k, in_depth);
    });
  }

  DG_DEVICE void land_copies(int number) const {
    for_each_piece<Tiling::kRows>(stage(number), [&](int i, T* to) { input_.land(i, to); });
    for_each_piece<Tiling::kColumns>(stage(number).from(Tiling::kRows),
                                     [&](int i, T* to) { weights_.land(i, to); });
  }

  // Calls `visit` with each kStore of the lane's sums, their row, and their first filter in the group.
  template <class Visit>
  DG_DEVICE void for_each_run(const Visit& visit) {
    DG_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const Index row = first_row_ + wave_row() + r * Unit::kDown + Unit::down();
      DG_UNROLL
      for (int c = 0; c < kLaneColumns; c += kStore) {
        visit(&sums_[r][c], row, first_filter_ + wave_column() + filter_of_sum(Unit::across(), c));
      }
    }
  }

  // With no branch and no store among them, all these loads can be under way at once.
  DG_DEVICE void add_bias_and_residual() {
    const auto& shape = problem_.shape;
    for_each_run([&](Sum* sums, Index row, Index filter) {
      if (shape.filters % Tiling::kColumns != 0) filter = least<Index>(filter, shape.filters - kStore);
      problem_.epilogue.template add<kStore>(sums, least(row, last_row_) * shape.row_size(),
                                             group_ * shape.filters + filter);
    });
  }

  DG_DEVICE void store_results() {
    const auto& shape = problem_.shape;
    for_each_run([&](Sum* sums, Index row, Index filter) {
      if (row > last_row_ || (shape.filters % Tiling::kColumns != 0 && filter >= shape.filters)) return;
      problem_.epilogue.template store<kStore>(sums, row * shape.row_size(), group_ * shape.filters + filter);
    });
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
    i64* const counter = space.counters + tile_;
    bool& last = *reinterpret_cast<bool*>(shared_.data);
    sync_block();
    if (thread_id() == 0) {
      fence();
      last = atomic_add(counter, i64{1}) == Tiling::kSplits - 1;
      if (last) *counter = 0;
      fence();
    }
    sync_block();
    return last;
  }

  const Problem& problem_;
  Span<T> shared_;
  Index tile_, split_, instance_, group_, first_filter_, first_row_, last_row_;
  typename Problem::Point anchors_[kInputPieces];
  Index first_weights_[kWeightPieces];
  TileCopy<T, kLoad, kInputPieces, Tiling::kReusedInput> input_;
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
  for (Index number = block_id(0); number < Gemm::count(problem); number += block_count(0)) {
    Gemm(problem, shared, number).run(space);
    if (Tiling::kBlockPerTile) break;
    sync_block();
  }
}

}  // namespace dgk
