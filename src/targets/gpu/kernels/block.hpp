#pragma once

#include "kernels/exchange.hpp"

// Algorithms that all `Threads` threads of a block call together. Each has its own shared memory, ends with a
// barrier, and gives the same bits in every run. `op` is associative; T may be a small struct.
//
//   T block_reduce<Threads>(T value, Op op)
//       Every thread gets the result.
//   T block_exclusive_scan<Threads>(T value, T identity, Op op, T& total)
//   void block_sort_descending<Threads, Count>(Key* shared_keys)
//       In place, for u64 and u128. Threads is a power of two from 64 to 1024, and Count 1, 2 or 4 times
//       that.

namespace dgk::platform {

// A shared variable cannot have a constructor.
template <class T, int Count>
struct Uninitialized {
  alignas(T) unsigned char bytes[sizeof(T) * Count];
  DG_DEVICE T& operator[](u32 index) { return reinterpret_cast<T*>(bytes)[index]; }
};

}  // namespace dgk::platform

namespace dgk {

// One bit for each lane of a wave.
using Lanes = decltype(platform::unsigned_of<kWaveSize / 8>());

DG_DEVICE Lanes lower_lanes() { return (Lanes(1) << lane_id()) - 1; }

}  // namespace dgk

#if DG_AMD
#include "rocprim/version.hpp"
#endif
// From ROCm 6 on, whose rocPRIM calls itself 3, it is written for clang alone.
#if DG_AMD && (DG_HIP || ROCPRIM_VERSION_MAJOR < 3)
#include "kernels/platform/block_rocprim.hpp"
#else
#include "kernels/platform/block_shuffles.hpp"
#endif
