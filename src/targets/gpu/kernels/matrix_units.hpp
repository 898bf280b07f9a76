#pragma once

#include "kernels/contraction.hpp"
#if DG_SIM
#include "kernels/matrix_emulation.hpp"
#else
#include "kernels/matrix_instructions.hpp"
#endif

// The tile interface. A unit adds the products of two tiles in shared memory to the sums of one wave:
//
//   multiply(sums, x, weights)   x starts at the wave's first row, and weights at its first column
//   kDown, down()                a lane's sums[r] is row r * kDown + down()
//   kAcross, kAdjacent, across() its sums[r][c] are runs of kAdjacent columns, in turn with kAcross lanes
//   kAcrossStride                the lanes between two that share a row
//   weigh(sums, held, values)    the same with `held`, which is laid out as sums are, in place of x, and a
//   row
//                                of `values` for each of its columns
namespace dgk {

// Rows of `Depth` elements, 32, 64 or 128 bytes. Each row's 16-byte chunks are permuted so that the same
// chunk of eight rows lies in eight different banks; it is the permutation that wgmma expects.
template <class T, int Depth>
struct Tile {
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kChunks = Depth / kChunk;

  Span<T> elements;

  DG_DEVICE static u32 offset(u32 row, u32 k) { return row * Depth + (k ^ row % 8 * kChunks / 8 * kChunk); }
  // `row` is a multiple of 8, but for wgmma, which permutes by the address alone.
  DG_DEVICE Tile from(int row) const { return {{elements.data + row * Depth, elements.size - row * Depth}}; }
  template <int N>
  DG_DEVICE T* at(int row, int k) const {
    return elements.at(offset(row, k), N);
  }
  template <int N>
  DG_DEVICE Vec<T, N> load(int row, int k) const {
    return elements.template load<N>(offset(row, k));
  }
};

// The column that a lane's sums[r][c] stands for.
template <class Unit>
DG_DEVICE int column_of_sum(int c) {
  return (c / Unit::kAdjacent * Unit::kAcross + Unit::across()) * Unit::kAdjacent + c % Unit::kAdjacent;
}

// Units whose work has ended when `multiply` returns.
struct SynchronousUnit {
  static constexpr int kTilesInFlight = 0;
  DG_DEVICE static void publish() {}
  template <class Sums>
  DG_DEVICE static void settle(Sums&) {}
};

// Plain multiply-adds, for any type on any GPU.
struct Fma : SynchronousUnit {
  static constexpr int kDown = kWaveSize / 8, kAcross = 8, kAdjacent = 1, kAcrossStride = 1;
  DG_DEVICE static int down() { return lane_id() / 8; }
  DG_DEVICE static int across() { return lane_id() % 8; }

  template <class Sum, int Rows, int Columns, class T, int Depth>
  DG_DEVICE static void multiply(Sum (&sums)[Rows][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    constexpr int kStep = 16 / sizeof(Sum);
    DG_NO_UNROLL
    for (int k = 0; k < Depth; k += kStep) {
      Sum rows[Rows][kStep];
      DG_UNROLL
      for (int r = 0; r < Rows; ++r) widen_into(rows[r], x.template load<kStep>(r * kDown + down(), k));
      DG_UNROLL
      for (int c = 0; c < Columns; ++c) {
        Sum column[kStep];
        widen_into(column, weights.template load<kStep>(c * kAcross + across(), k));
        DG_UNROLL
        for (int i = 0; i < kStep; ++i) {
          DG_UNROLL
          for (int r = 0; r < Rows; ++r) sums[r][c] = multiply_add(rows[r][i], column[i], sums[r][c]);
        }
      }
    }
  }

  template <int Rows, int Columns, int Keys, class T, int Depth>
  DG_DEVICE static void weigh(f32 (&sums)[Rows][Columns], const f32 (&held)[Rows][Keys],
                              Tile<T, Depth> values) {
    DG_NO_UNROLL
    for (int holder = 0; holder < kAcross; ++holder) {
      DG_UNROLL
      for (int k = 0; k < Keys; ++k) {
        f32 weights[Rows];
        DG_UNROLL
        for (int r = 0; r < Rows; ++r) weights[r] = shuffle(held[r][k], down() * kAcross + holder);
        DG_UNROLL
        for (int c = 0; c < Columns; ++c) {
          const f32 value = widen(*values.template at<1>(k * kAcross + holder, c * kAcross + across()));
          DG_UNROLL
          for (int r = 0; r < Rows; ++r) sums[r][c] = multiply_add(weights[r], value, sums[r][c]);
        }
      }
    }
  }

 private:
  template <class Sum, class T, int N>
  DG_DEVICE static void widen_into(Sum (&to)[N], const Vec<T, N>& from) {
    DG_UNROLL
    for (int i = 0; i < N; ++i) to[i] = summand(from.v[i]);
  }
};

#if DG_MATRIX_MMA

// NVIDIA's mma.sync, on 8-bit and half types, or f32 rounded to tf32.
struct Mma : SynchronousUnit {
  static constexpr int kDown = 8, kAcross = 4, kAdjacent = 2, kAcrossStride = 1;
  DG_DEVICE static int down() { return lane_id() / 4; }
  DG_DEVICE static int across() { return lane_id() % 4; }

  template <int Rows, int Columns, class T, int Depth>
  DG_DEVICE static void multiply(SumOf<T> (&sums)[Rows][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    const int lane = lane_id();
    DG_UNROLL
    for (int chunk = 0; chunk < Tile<T, Depth>::kChunks; chunk += 2) {
      u32 rows[Rows / 2][4];
      DG_UNROLL
      for (int r = 0; r < Rows; r += 2) load(rows[r / 2], x, 8 * r + lane % 16, chunk + lane / 16);
      DG_UNROLL
      for (int c = 0; c < Columns; c += 4) {
        u32 columns[4];
        load(columns, weights, 4 * c + lane / 16 * 8 + lane % 8, chunk + lane / 8 % 2);
        DG_UNROLL
        for (int r = 0; r < Rows; r += 2) {
          mma(T{}, &sums[r][c], &sums[r + 1][c], rows[r / 2], columns);
          mma(T{}, &sums[r][c + 2], &sums[r + 1][c + 2], rows[r / 2], columns + 2);
        }
      }
    }
  }

  // Half types only.
  template <int Rows, int Columns, int Keys, class T, int Depth>
  DG_DEVICE static void weigh(f32 (&sums)[Rows][Columns], const f32 (&held)[Rows][Keys],
                              Tile<T, Depth> values) {
    const int lane = lane_id();
    DG_UNROLL
    for (int k = 0; k < Keys; k += 4) {
      u32 rows[Rows / 2][4];
      DG_UNROLL
      for (int r = 0; r < Rows; r += 2) pack<T>(rows[r / 2], &held[r][k], &held[r + 1][k]);
      DG_UNROLL
      for (int c = 0; c < Columns; c += 4) {
        u32 columns[4];
        load_transposed_matrices(columns, values.template at<8>(4 * k + lane % 16, 4 * c + lane / 16 * 8));
        DG_UNROLL
        for (int r = 0; r < Rows; r += 2) {
          mma(T(), &sums[r][c], &sums[r + 1][c], rows[r / 2], columns);
          mma(T(), &sums[r][c + 2], &sums[r + 1][c + 2], rows[r / 2], columns + 2);
        }
      }
    }
  }

 protected:
  // Sixteen columns of sums lie in a wave just as a first operand must.
  template <class T>
  DG_DEVICE static void pack(u32 (&words)[4], const f32* upper, const f32* lower) {
    words[0] = pack_halves(T(), upper[0], upper[1]);
    words[1] = pack_halves(T(), lower[0], lower[1]);
    words[2] = pack_halves(T(), upper[2], upper[3]);
    words[3] = pack_halves(T(), lower[2], lower[3]);
  }

 private:
  template <class T, int Depth>
  DG_DEVICE static void load(u32 (&words)[4], Tile<T, Depth> tile, int row, int chunk) {
    constexpr int kChunk = Tile<T, Depth>::kChunk;
    load_matrices(words, tile.template at<kChunk>(row, chunk * kChunk));
    if constexpr (sizeof(T) == 4) {
      DG_UNROLL
      for (u32& word : words) word = round_to_tf32(word);
    }
  }
};

#if DG_SIM || defined(__CUDA_ARCH_FEAT_SM90_ALL)

// Hopper's wgmma. A wave has 16 rows and all the columns. The unit reads shared memory itself, and is still
// at work on one pair of tiles when `multiply` returns; `settle` waits for that.
struct Wgmma : Mma {
  static constexpr int kTilesInFlight = 1;
  DG_DEVICE static void publish() { publish_to_wgmma(); }

  template <int Columns, class T, int Depth>
  DG_DEVICE static void multiply(SumOf<T> (&sums)[2][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    begin_wgmma_group();
    issue(sums, x, weights);
    end_wgmma_group();
    await_wgmma_groups<kTilesInFlight>();
  }

  // Within a group that the caller begins and ends.
  template <int Columns, class T, int Depth>
  DG_DEVICE static void issue(SumOf<T> (&sums)[2][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    constexpr int kChunks = Tile<T, Depth>::kChunks;
    // Four waves name their 64 rows together.
    const u32 rows = shared_address(x.elements.data) - thread_id() / 32 % 4 * 16 * Depth * sizeof(T);
    const u32 columns = shared_address(weights.elements.data);
    DG_UNROLL
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      wgmma(T(), sums, describe<kChunks>(rows / 16 + chunk), describe<kChunks>(columns / 16 + chunk));
    }
  }

  template <int Columns, int Keys, class T, int Depth>
  DG_DEVICE static void weigh(f32 (&sums)[2][Columns], const f32 (&held)[2][Keys], Tile<T, Depth> values) {
    constexpr int kChunks = Tile<T, Depth>::kChunks;
    u32 rows[Keys / 4][4];
    DG_UNROLL
    for (int k = 0; k < Keys; k += 4) pack<T>(rows[k / 4], &held[0][k], &held[1][k]);
    pin_all(sums);
    DG_UNROLL
    for (int i = 0; i < Keys; ++i) pin(rows[i / 4][i % 4]);
    const u32 first = shared_address(values.elements.data) / 16;
    begin_wgmma_group();
    DG_UNROLL
    for (int k = 0; k < Keys / 4; ++k)
      wgmma_by_rows(T(), sums, rows[k], describe<kChunks>(first + 16 * k * kChunks));
    end_wgmma_group();
  }

  template <class Sum, int Columns>
  DG_DEVICE static void settle(Sum (&sums)[2][Columns]) {
    await_wgmma_groups<0>();
    pin_all(sums);
  }

 private:
  template <class Sum, int Columns>
  DG_DEVICE static void pin_all(Sum (&sums)[2][Columns]) {
    DG_UNROLL
    for (int i = 0; i < 2 * Columns; ++i) pin(sums[i / Columns][i % Columns]);
  }

  // A matrix in shared memory, in units of 16 bytes. Its groups of 8 rows follow one another.
  template <u64 Chunks>
  DG_DEVICE static u64 describe(u32 address) {
    constexpr u32 kUnusedStride = 1U << 16;
    constexpr u64 kGroupStride = (8 * Chunks) << 32;
    constexpr u64 kSwizzleMode = (Chunks == 2 ? 3 : 8 / Chunks) << 62;
    return (address | kUnusedStride) | kGroupStride | kSwizzleMode;
  }
};

#endif
#elif DG_MATRIX_MFMA || DG_MATRIX_WMMA

// Gives an instruction the operands, as many elements at a time as it takes.
template <int Part, class T, int N, class Instruction>
DG_DEVICE void in_parts(const Vec<T, N>& a, const Vec<T, N>& b, const Instruction& instruction) {
  using Parts = Vec<Vec<T, Part>, N / Part>;
  DG_UNROLL
  for (int i = 0; i < N / Part; ++i) instruction(bit_cast<Parts>(a).v[i], bit_cast<Parts>(b).v[i]);
}

// AMD's instructions multiply 16 by 16. The weights are their first operand, so that a lane's sums lie in one
// row. `Unit` says what a lane reads of a row in each of its steps along the depth.
template <class Unit>
struct AmdUnit : SynchronousUnit {
  static constexpr int kDown = 16, kAcross = kWaveSize / 16, kAcrossStride = 16;
  DG_DEVICE static int down() { return lane_id() % 16; }
  DG_DEVICE static int across() { return lane_id() / 16; }

  template <int Rows, int Columns, class T, int Depth>
  DG_DEVICE static void multiply(SumOf<T> (&sums)[Rows][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    // gfx11's operands are twice as large, and beside many sums those of several steps would spill.
    [[maybe_unused]] constexpr int kUnrolled = DG_MATRIX_HALVES == 16 && Rows * Columns > 32 ? 1 : Depth;
#pragma unroll kUnrolled
    for (int k = 0; k < Depth; k += kAcross * Tile<T, Depth>::kChunk) {
      decltype(Unit::load(x, 0, 0)) rows[Rows];
      DG_UNROLL
      for (int r = 0; r < Rows; ++r) rows[r] = Unit::load(x, 16 * r + down(), k);
      DG_UNROLL
      for (int c = 0; c < Columns; c += 16 / kAcross) {
        const auto column = Unit::load(weights, kAcross * c + down(), k);
        DG_UNROLL
        for (int r = 0; r < Rows; ++r) Unit::add_products(&sums[r][c], column, rows[r]);
      }
    }
  }

  // Sixteen columns at a time. A lane gathers its part of a column of the values one by one.
  template <int Rows, int Columns, int Keys, class T, int Depth>
  DG_DEVICE static void weigh(f32 (&sums)[Rows][Columns], const f32 (&held)[Rows][Keys],
                              Tile<T, Depth> values) {
    constexpr int kEach = 16 / kAcross;
    using Part = Vec<T, Unit::kPartLength>;
    DG_UNROLL
    for (int k = 0; k < Keys; k += kEach) {
      Part rows[Rows];
      DG_UNROLL
      for (int r = 0; r < Rows; ++r) rows[r] = Unit::template part_of<T>(&held[r][k]);
      DG_UNROLL
      for (int c = 0; c < Columns; c += kEach) {
        Part column;
        DG_UNROLL
        for (int i = 0; i < Unit::kPartLength; ++i)
          column.v[i] = *values.template at<1>(kAcross * k + Unit::part_start() + i, kAcross * c + down());
        DG_UNROLL
        for (int r = 0; r < Rows; ++r) Unit::add_products(&sums[r][c], column, rows[r]);
      }
    }
  }
};

// Units in which a lane's sums are adjacent, and the lanes of a row share out its depth. The order along the
// depth is free, so a lane reads a whole chunk at once.
template <class Unit>
struct ChunkUnit : AmdUnit<Unit> {
  static constexpr int kAdjacent = 16 / AmdUnit<Unit>::kAcross, kPartLength = kAdjacent;

  DG_DEVICE static int part_start() { return Unit::across() * kPartLength; }
  template <class T>
  DG_DEVICE static Vec<T, kPartLength> part_of(const f32* held) {
    Vec<T, kPartLength> part;
    DG_UNROLL
    for (int i = 0; i < kPartLength; ++i) part.v[i] = convert<T>(held[i]);
    return part;
  }

  template <class T, int Depth>
  DG_DEVICE static auto load(Tile<T, Depth> tile, int row, int k) {
    constexpr int kChunk = Tile<T, Depth>::kChunk;
    return tile.template load<kChunk>(row, k + Unit::across() * kChunk);
  }
};

#if DG_MATRIX_MFMA

// gfx9, on 8-bit and half types, or exact f32.
struct Mfma : ChunkUnit<Mfma> {
  template <class T, int N>
  DG_DEVICE static void add_products(SumOf<T>* sums, const Vec<T, N>& a, const Vec<T, N>& b) {
    constexpr int kWidest = kSame<T, f32>  ? 1
                            : kIsHalf<T>   ? DG_MATRIX_HALVES
                            : kSame<T, i8> ? DG_MATRIX_BYTES
                                           : 8;
    in_parts<(N < kWidest ? N : kWidest)>(a, b, [&](const auto& x, const auto& y) { mfma(sums, x, y); });
  }
};

#elif DG_MATRIX_HALVES == 8

// gfx12, on 8-bit and half types.
struct Wmma : ChunkUnit<Wmma> {
  template <class T, int N>
  DG_DEVICE static void add_products(SumOf<T>* sums, const Vec<T, N>& a, const Vec<T, N>& b) {
    in_parts<8>(a, b, [&](const auto& x, const auto& y) { wmma(sums, x, y); });
  }
};

#else

// gfx11, on i8 and half types.
struct Wmma : AmdUnit<Wmma> {
  static constexpr int kAdjacent = 1, kPartLength = 16;

  DG_DEVICE static int part_start() { return 0; }
  // Each half of the wave holds every other element of the row.
  template <class T>
  DG_DEVICE static Vec<T, 16> part_of(const f32* held) {
    Vec<T, 16> row;
    DG_UNROLL
    for (int i = 0; i < 8; ++i) {
      const f32 other = shuffle_xor(held[i], 16);
      row.v[2 * i] = convert<T>(across() == 0 ? held[i] : other);
      row.v[2 * i + 1] = convert<T>(across() == 0 ? other : held[i]);
    }
    return row;
  }

  template <class T, int Depth>
  DG_DEVICE static auto load(Tile<T, Depth> tile, int row, int k) {
    constexpr int kChunk = Tile<T, Depth>::kChunk;
    const Vec<Vec<T, kChunk>, 2> chunks = {
        {tile.template load<kChunk>(row, k), tile.template load<kChunk>(row, k + kChunk)}};
    return bit_cast<Vec<T, 2 * kChunk> >(chunks);
  }

  template <class T, int N>
  DG_DEVICE static void add_products(SumOf<T>* sums, const Vec<T, N>& a, const Vec<T, N>& b) {
    in_parts<16>(a, b, [&](const auto& x, const auto& y) { wmma(sums, x, y); });
  }
};

#endif
#endif

}  // namespace dgk
