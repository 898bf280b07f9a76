#pragma once

#include "kernels/reducers.hpp"

namespace dgk {

// `Along` of a block's threads share each row. They are neighbours if the row is `Contiguous`, so that
// neighbours always load neighbouring elements; then `Along` is a power of two or a number of waves.
template <int Threads, int Along, bool Contiguous>
struct RowTeam {
  static constexpr int kAcross = Threads / Along;

  DG_DEVICE static i32 along() { return Contiguous ? thread_id() % Along : thread_id() / kAcross; }
  DG_DEVICE static i32 across() { return Contiguous ? thread_id() / Along : thread_id() % kAcross; }

  // Gives each thread the totals of its team. All threads of the block call it together.
  template <class Total, int N>
  DG_DEVICE static void join(Vec<Total, N>& totals) {
    join_lanes<kInWave>(totals);
    if constexpr (kWaves > 1) {
      DG_SHARED Vec<Total, N> of_waves[kWaves][kAcross];
      if (along() % kInWave == 0) of_waves[along() / kInWave][across()] = totals;
      sync_block();
      const int own = along() % kReaders;
      totals = of_waves[own][across()];
      DG_UNROLL
      for (int wave = kReaders; wave < kWaves; wave += kReaders) {
        const Vec<Total, N> more = of_waves[own + wave][across()];
        DG_UNROLL
        for (int i = 0; i < N; ++i) totals.v[i] = totals.v[i] + more.v[i];
      }
      join_lanes<kReaders>(totals);
      sync_block();
    }
  }

  // Moves a thread's vectors of one chunk of the row to shared memory, and back.
  template <int Slots, class T, int N, int Width>
  DG_DEVICE static void stash(const T (&held)[N][Width], i32 chunk, i32 vectors) {
    DG_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      Vec<T, Width> vector;
      DG_UNROLL
      for (int i = 0; i < Width; ++i) vector.v[i] = held[slot][i];
      const i32 place = chunk + slot * Along + along();
      if (place < vectors) reinterpret_cast<Vec<T, Width>*>(dynamic_shared())[place] = vector;
    }
  }

  template <int Slots, class T, int N, int Width>
  DG_DEVICE static void recall(T (&held)[N][Width], i32 chunk, i32 vectors) {
    DG_UNROLL
    for (int slot = 0; slot < Slots; ++slot) {
      const i32 place = chunk + slot * Along + along();
      const auto vector =
          place < vectors ? reinterpret_cast<const Vec<T, Width>*>(dynamic_shared())[place] : Vec<T, Width>();
      DG_UNROLL
      for (int i = 0; i < Width; ++i) held[slot][i] = vector.v[i];
    }
  }

 private:
  // The lanes between two threads of a team, how many of a team are in one wave, and the team's waves.
  static constexpr int kStride = Contiguous ? 1 : kAcross;
  static constexpr int kInWave = kStride >= kWaveSize          ? 1
                                 : Along < kWaveSize / kStride ? Along
                                                               : kWaveSize / kStride;
  static constexpr int kWaves = Along / kInWave;
  // The lanes that share the reading of the waves' totals. A few are read sooner than shuffled.
  static constexpr int kReaders = kWaves < 16 ? 1 : int(platform::alignment_of(kWaves, kInWave));

  template <int Count, class Total, int N>
  DG_DEVICE static void join_lanes(Vec<Total, N>& totals) {
    DG_UNROLL
    for (int distance = Count / 2; distance > 0; distance /= 2) {
      DG_UNROLL
      for (Total& total : totals.v) total = total + shuffle_xor(total, distance * kStride);
    }
  }
};

}  // namespace dgk
