#pragma once

#include "kernels/barrier.hpp"
#include "kernels/rows.hpp"

// A store that ends on a barrier spares the fence of a cluster's own barrier, a fifth of a softmax's time.
// NVRTC 12.0 lacks it, and a checked thread that ends early would leave the others waiting for its bytes.
#define DG_ASYNC_STORES (DG_CUDA && !DG_CHECKED && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ > 1200)

namespace dgk {

// As RowTeam, for a row that a whole cluster shares. Each wave sends its totals to the shared memory of every
// member. The simulator runs the cluster as one block, so it has one copy of that.
template <int Threads>
class ClusterTeam {
 public:
  DG_DEVICE static i32 along() { return thread_id(); }
  DG_DEVICE static i32 across() { return 0; }

  DG_DEVICE ClusterTeam() {
#if DG_ASYNC_STORES
    if (threadIdx.x < 2) {
      barrier(threadIdx.x).start(1);
      asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    }
    asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
#else
    sync();
#endif
  }

  // No wave can be two joins ahead of another, so two places take turns.
  template <class Total, int N>
  DG_DEVICE void join(Vec<Total, N>& totals) {
    using Wave = RowTeam<kWaveSize, kWaveSize, true>;
    struct alignas(4) alignas(Total) Padded {
      Total v[N];
    };
    DG_SHARED Padded places[2][kWaves];
    Wave::join(totals);
    Padded own;
    DG_UNROLL
    for (int i = 0; i < N; ++i) own.v[i] = totals.v[i];
    Padded* const of_waves = places[joins_ % 2];
    exchange(of_waves + thread_id() / kWaveSize, own);
    ++joins_;
    DG_UNROLL
    for (int i = 0; i < N; ++i) {
      totals.v[i] = Total::none();
      DG_UNROLL
      for (u32 first = 0; first < kWaves; first += kWaveSize) {
        if (first + lane_id() < kWaves) totals.v[i] = totals.v[i] + of_waves[first + lane_id()].v[i];
      }
    }
    Wave::join(totals);
  }

 private:
  static constexpr u32 kWaves = Threads / kWaveSize;

#if DG_SIM
  static void sync() { sync_block(); }

  template <class T>
  void exchange(T* place, const T& value) const {
    if (lane_id() == 0) *place = value;
    sync();
  }
#else
  DG_DEVICE static void sync() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

  DG_DEVICE static Barrier& barrier(u32 turn) {
    DG_SHARED Barrier barriers[2];
    return barriers[turn];
  }

  // In the member that this lane serves.
  DG_DEVICE static u32 remote_address(const void* own) {
    u32 address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(own)), "r"(lane_id()));
    return address;
  }

  // Returns once every wave's value lies in its place.
  template <class T>
  DG_DEVICE void exchange(T* place, const T& value) const {
    const auto words = bit_cast<Vec<u32, sizeof(T) / 4> >(value);
#if DG_ASYNC_STORES
    Barrier& landed = barrier(joins_ % 2);
    if (joins_ == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x == 0) landed.arrive(kWaves * sizeof(T));
#endif
    DG_UNROLL
    for (u32 i = 0; i < sizeof(T) / 4; ++i) {
      if (lane_id() >= DG_CLUSTER) continue;
      const u32 to = remote_address(place) + 4 * i;
#if DG_ASYNC_STORES
      asm volatile("st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.b32 [%0], %1, [%2];" ::"r"(to),
                   "r"(words.v[i]), "r"(remote_address(&landed))
                   : "memory");
#else
      asm volatile("st.shared::cluster.b32 [%0], %1;" ::"r"(to), "r"(words.v[i]) : "memory");
#endif
    }
#if DG_ASYNC_STORES
    landed.await(joins_ / 2 % 2);
#else
    sync();
#endif
  }
#endif

  u32 joins_ = 0;
};

}  // namespace dgk
