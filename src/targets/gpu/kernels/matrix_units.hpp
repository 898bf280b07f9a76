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
namespace dgk {

// Rows of `Depth` elements, 64 or 128 bytes. Each row's 16-byte chunks are permuted so that the same chunk of
// eight rows lies in eight different banks; it is the permutation that wgmma expects.
template <class T, int Depth>
struct Tile {
  static constexpr int kChunk = 16 / sizeof(T);
  static constexpr int kChunks = Depth / kChunk;

  Span<T> elements;

  DG_DEVICE static u32 offset(u32 row, u32 k) { return row * Depth + (k ^ row % 8 * kChunks / 8 * kChunk); }
  // `row` is a multiple of 8.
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

// Units whose work has ended when `multiply` returns.
struct SynchronousUnit {
  static constexpr int kTilesInFlight = 0;
  DG_DEVICE static void publish() {}
  template <class Sums>
  DG_DEVICE static void settle(Sums&) {}
};

// Plain multiply-adds, for any type on any GPU.
struct Fma : SynchronousUnit {
  static constexpr int kDown = kWaveSize / 8, kAcross = 8, kAdjacent = 1;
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

 private:
  template <class Sum, class T, int N>
  DG_DEVICE static void widen_into(Sum (&to)[N], const Vec<T, N>& from) {
    DG_UNROLL
    for (int i = 0; i < N; ++i) to[i] = widen(from.v[i]);
  }
};

#if DG_MATRIX_MMA

// NVIDIA's mma.sync, on f16, bf16, or f32 rounded to tf32.
struct Mma : SynchronousUnit {
  static constexpr int kDown = 8, kAcross = 4, kAdjacent = 2;
  DG_DEVICE static int down() { return lane_id() / 4; }
  DG_DEVICE static int across() { return lane_id() % 4; }

  template <int Rows, int Columns, class T, int Depth>
  DG_DEVICE static void multiply(f32 (&sums)[Rows][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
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
  DG_DEVICE static void multiply(f32 (&sums)[2][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    constexpr int kChunks = Tile<T, Depth>::kChunks;
    // Four waves name their 64 rows together.
    const u32 rows = shared_address(x.elements.data) - thread_id() / 32 % 4 * 16 * Depth * sizeof(T);
    const u32 columns = shared_address(weights.elements.data);
    begin_wgmma_group();
    DG_UNROLL
    for (int chunk = 0; chunk < kChunks; chunk += 2) {
      wgmma(T{}, sums, describe<kChunks>(rows / 16 + chunk), describe<kChunks>(columns / 16 + chunk));
    }
    end_wgmma_group();
    await_wgmma_groups<kTilesInFlight>();
  }

  template <int Columns>
  DG_DEVICE static void settle(f32 (&sums)[2][Columns]) {
    await_wgmma_groups<0>();
    DG_UNROLL
    for (int i = 0; i < 2 * Columns; ++i) pin(sums[i / Columns][i % Columns]);
  }

 private:
  // In chunks: the address, an unused stride, and the distance between groups of 8 rows; then the swizzle.
  template <u64 Chunks>
  DG_DEVICE static u64 describe(u32 address) {
    return (address | 1U << 16) | 8 * Chunks << 32 | 8 / Chunks << 62;
  }
};

#endif
#elif DG_MATRIX_MFMA || DG_MATRIX_WMMA

// AMD's instructions multiply 16 by 16. The weights are their first operand, so that a lane's sums lie in one
// row. `Unit` says what a lane reads of a row in each of its steps along the depth.
template <class Unit>
struct AmdUnit : SynchronousUnit {
  static constexpr int kDown = 16, kAcross = kWaveSize / 16;
  DG_DEVICE static int down() { return lane_id() % 16; }
  DG_DEVICE static int across() { return lane_id() / 16; }

  template <int Rows, int Columns, class T, int Depth>
  DG_DEVICE static void multiply(f32 (&sums)[Rows][Columns], Tile<T, Depth> x, Tile<T, Depth> weights) {
    DG_UNROLL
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
};

#if DG_MATRIX_MFMA

// gfx9, on f16, bf16 or exact f32. The order along the depth is free, so a lane reads a whole chunk at once.
struct Mfma : AmdUnit<Mfma> {
  static constexpr int kAdjacent = 4;

  template <class T, int Depth>
  DG_DEVICE static auto load(Tile<T, Depth> tile, int row, int k) {
    constexpr int kChunk = Tile<T, Depth>::kChunk;
    return tile.template load<kChunk>(row, k + across() * kChunk);
  }

  template <class T, int N>
  DG_DEVICE static void add_products(f32* sums, const Vec<T, N>& a, const Vec<T, N>& b) {
    constexpr int kPart = sizeof(T) == 2 ? 4 : 1;
    using Parts = Vec<Vec<T, kPart>, N / kPart>;
    DG_UNROLL
    for (int i = 0; i < N / kPart; ++i) mfma(sums, bit_cast<Parts>(a).v[i], bit_cast<Parts>(b).v[i]);
  }
};

#else

// gfx11, on f16 or bf16.
struct Wmma : AmdUnit<Wmma> {
  static constexpr int kAdjacent = 1;

  template <class T, int Depth>
  DG_DEVICE static Vec<T, 16> load(Tile<T, Depth> tile, int row, int k) {
    const Vec<Vec<T, 8>, 2> chunks = {{tile.template load<8>(row, k), tile.template load<8>(row, k + 8)}};
    return bit_cast<Vec<T, 16> >(chunks);
  }

  template <class T>
  DG_DEVICE static void add_products(f32* sums, const Vec<T, 16>& a, const Vec<T, 16>& b) {
    wmma(sums, a, b);
  }
};

#endif
#endif

}  // namespace dgk
