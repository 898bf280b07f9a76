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
    DG_UNROLL
    for (int distance = kInWave / 2; distance > 0; distance /= 2) {
      DG_UNROLL
      for (Total& total : totals.v) total = total + shuffle_xor(total, distance * kStride);
    }
    if constexpr (kWaves > 1) {
      DG_SHARED Vec<Total, N> of_waves[kWaves][kAcross];
      if (along() % kInWave == 0) of_waves[along() / kInWave][across()] = totals;
      sync_block();
      totals = of_waves[0][across()];
      DG_UNROLL
      for (int wave = 1; wave < kWaves; ++wave) {
        const Vec<Total, N> more = of_waves[wave][across()];
        DG_UNROLL
        for (int i = 0; i < N; ++i) totals.v[i] = totals.v[i] + more.v[i];
      }
      sync_block();
    }
  }

 private:
  // The lanes between two threads of a team, how many of a team are in one wave, and the team's waves.
  static constexpr int kStride = Contiguous ? 1 : kAcross;
  static constexpr int kInWave = kStride >= kWaveSize          ? 1
                                 : Along < kWaveSize / kStride ? Along
                                                               : kWaveSize / kStride;
  static constexpr int kWaves = Along / kInWave;
};

}  // namespace dgk
