#pragma once

#include "kernels/contraction.hpp"

// The functions of matrix_instructions.hpp for the simulator, with the layouts of the vendors' manuals.
namespace dgk {

// Room for each thread of the largest block. Not being all zero keeps it from counting as shared memory.
alignas(16) static char lane_values[1024][128] = {{1}};

// Every lane's value, valid until the wave's next call.
template <class T>
const T* of_all_lanes(const T& mine) {
  static_assert(sizeof(T) <= sizeof lane_values[0]);
  T* const values = reinterpret_cast<T*>(lane_values[thread_id() - lane_id()]);
  sync_wave();
  values[lane_id()] = mine;
  sync_wave();
  return values;
}

// A lane's parts of both operands of an instruction.
template <int A, int B>
struct Fragments {
  f32 a[A];
  f32 b[B];
};

template <class T>
void widen_all(f32* to, const void* from, int count) {
  for (int i = 0; i < count; ++i) {
    T value;
    __builtin_memcpy(&value, static_cast<const char*>(from) + i * sizeof(T), sizeof(T));
    to[i] = kSame<T, f8> && DG_FLOAT8_MI300 ? widen(value) / 2.0F : widen(value);
  }
}

#if DG_MATRIX_MMA

inline u32 shared_address(const void* pointer) {
  return static_cast<const char*>(pointer) - reinterpret_cast<const char*>(dynamic_shared());
}

template <int Bytes, bool Reused>
void start_copy(void* to, const void* from, bool valid) {
  if (reinterpret_cast<u64>(from) % Bytes != 0 || shared_address(to) % Bytes != 0)
    trap("a copy is misaligned");
  valid ? __builtin_memcpy(to, from, Bytes) : __builtin_memset(to, 0, Bytes);
}

inline void end_copy_group() {}
template <int Pending>
void await_copy_groups() {}

// Lanes 8m to 8m + 7 name the 16-byte rows of matrix m. Lane l gets word l % 4 of row l / 4 of each.
inline void load_matrices(u32 (&words)[4], const void* row) {
  const void* const* rows = of_all_lanes(row);
  for (int m = 0; m < 4; ++m) {
    __builtin_memcpy(&words[m], static_cast<const char*>(rows[8 * m + lane_id() / 4]) + lane_id() % 4 * 4, 4);
  }
}

// The same, but lane l gets elements l / 4 of rows 2 (l % 4) and the next.
inline void load_transposed_matrices(u32 (&words)[4], const void* row) {
  const void* const* rows = of_all_lanes(row);
  for (int m = 0; m < 4; ++m) {
    const auto element = [&](int r) {
      return static_cast<const u16*>(rows[8 * m + lane_id() % 4 * 2 + r])[lane_id() / 4];
    };
    words[m] = element(0) | u32(element(1)) << 16;
  }
}

template <class T>
u32 pack_halves(T, f32 low, f32 high) {
  return convert<T>(low).bits | u32(convert<T>(high).bits) << 16;
}

inline u32 round_to_tf32(u32 bits) { return (bits << 1) >= 0xff000000U ? bits : (bits + 0x1000) & ~0x1fffU; }

// A is 16 rows of 8 words, and B 8 columns of 8 words. Lane 4g + t holds words t and t + 4 of rows g and
// g + 8 and of column g, and the sums of those rows with columns 2t and 2t + 1.
template <class T>
void mma(T, SumOf<T>* upper, SumOf<T>* lower, const u32* a, const u32* b) {
  constexpr int kPacked = 4 / sizeof(T);
  Fragments<4 * kPacked, 2 * kPacked> mine;
  widen_all<T>(mine.a, a, 4 * kPacked);
  widen_all<T>(mine.b, b, 2 * kPacked);
  const auto* lanes = of_all_lanes(mine);
  for (int column = 0; column < 2; ++column) {
    for (int k = 0; k < 8 * kPacked; ++k) {
      const int word = k / kPacked;
      const f32* rows = lanes[lane_id() / 4 * 4 + word % 4].a + word / 4 * 2 * kPacked + k % kPacked;
      const f32 weight =
          lanes[(lane_id() % 4 * 2 + column) * 4 + word % 4].b[word / 4 * kPacked + k % kPacked];
      upper[column] += SumOf<T>(rows[0] * weight);
      lower[column] += SumOf<T>(rows[kPacked] * weight);
    }
  }
}

inline void publish_to_wgmma() {}
inline void begin_wgmma_group() {}
inline void end_wgmma_group() {}
template <int Pending>
void await_wgmma_groups() {}
template <class T>
void pin(T&) {}

// 32 bytes of a row of the swizzled matrix that a descriptor names, from that many bytes into the row.
template <class T>
void read_described_row(f32* to, u64 descriptor, int row, u32 skipped = 0) {
  const u32 row_bytes = 256 >> (descriptor >> 62);
  const u32 start =
      16 * (descriptor & 0x3fff) + row / 8 * 16 * (descriptor >> 32 & 0x3fff) + row % 8 * row_bytes;
  for (u32 half = 0; half < 2; ++half) {
    const u32 address = start + skipped + 16 * half;
    const u32 swizzled = address ^ (address >> 3 & (row_bytes - 16));
    widen_all<T>(to + 16 / sizeof(T) * half, reinterpret_cast<const char*>(dynamic_shared()) + swizzled,
                 16 / sizeof(T));
  }
}

// Each of four waves has 16 of the 64 rows, with its sums laid out as by a row of mma instructions.
template <class T, int Columns>
void wgmma(T, SumOf<T> (&sums)[2][Columns], u64 a, u64 b) {
  constexpr int kDepth = 32 / sizeof(T);
  f32 rows[2][kDepth], weights[kDepth];
  for (int r = 0; r < 2; ++r)
    read_described_row<T>(rows[r], a, thread_id() % 128 / 32 * 16 + 8 * r + lane_id() / 4);
  for (int c = 0; c < Columns; ++c) {
    read_described_row<T>(weights, b, c / 2 * 8 + lane_id() % 4 * 2 + c % 2);
    for (int k = 0; k < 2 * kDepth; ++k)
      sums[k / kDepth][c] += SumOf<T>(rows[k / kDepth][k % kDepth] * weights[k % kDepth]);
  }
}

// A is laid out as for mma. B has a row for each of the 16 steps along the sums.
template <class T, int Columns>
void wgmma_by_rows(T, f32 (&sums)[2][Columns], const u32* a, u64 b) {
  Fragments<8, 1> mine;
  widen_all<T>(mine.a, a, 8);
  const auto* lanes = of_all_lanes(mine);
  for (int k = 0; k < 16; ++k) {
    const f32* rows = lanes[lane_id() / 4 * 4 + k / 2 % 4].a + k / 8 * 4 + k % 2;
    for (int c = 0; c < Columns; c += 4) {
      f32 values[16];
      read_described_row<T>(values, b, k, c * 4 * sizeof(T));
      for (int i = 0; i < 8; ++i)
        sums[i / 4][c + i % 4] += rows[i / 4 * 2] * values[i % 4 / 2 * 8 + lane_id() % 4 * 2 + i % 2];
    }
  }
}

#endif

template <class T, int N>
const Fragments<N, N>* fragments_of_all_lanes(const Vec<T, N>& a, const Vec<T, N>& b) {
  Fragments<N, N> mine;
  widen_all<T>(mine.a, &a, N);
  widen_all<T>(mine.b, &b, N);
  return of_all_lanes(mine);
}

// Lane 16q + p holds quarter q of row p of A and of column p of B, and that column's sums with rows 4q + i.
template <class T, int N>
void mfma(SumOf<T>* sums, const Vec<T, N>& a, const Vec<T, N>& b) {
  const auto* lanes = fragments_of_all_lanes(a, b);
  for (int i = 0; i < 4; ++i) {
    for (int k = 0; k < 4 * N; ++k) {
      const auto* quarter = lanes + k / N * 16;
      sums[i] += SumOf<T>(quarter[lane_id() / 16 * 4 + i].a[k % N] * quarter[lane_id() % 16].b[k % N]);
    }
  }
}

// gfx12. Lane 16q + p holds half q of row p of A and of column p of B, and that column's sums with rows 8q +
// i.
template <class T>
void wmma(SumOf<T>* sums, const Vec<T, 8>& a, const Vec<T, 8>& b) {
  const auto* lanes = fragments_of_all_lanes(a, b);
  for (int i = 0; i < 8; ++i) {
    for (int k = 0; k < 16; ++k) {
      const auto* half = lanes + k / 8 * 16;
      sums[i] += SumOf<T>(half[lane_id() / 16 * 8 + i].a[k % 8] * half[lane_id() % 16].b[k % 8]);
    }
  }
}

// gfx11. Lane 16q + p holds all of row p of A and of column p of B, and that column's sums with rows 2i + q.
template <class T>
void wmma(SumOf<T>* sums, const Vec<T, 16>& a, const Vec<T, 16>& b) {
  const auto* lanes = fragments_of_all_lanes(a, b);
  const int half = lane_id() / 16;
  for (int i = 0; i < 8; ++i) {
    for (int k = 0; k < 16; ++k)
      sums[i] += SumOf<T>(lanes[16 * half + 2 * i + half].a[k] * lanes[lane_id()].b[k]);
  }
}

}  // namespace dgk
