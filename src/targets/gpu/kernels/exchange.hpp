#pragma once

#include "kernels/platform.hpp"

// Every way in which one block's writes reach another. No block ever waits for another.
// The members of a cluster count as one block.
//
// On AMD a compute unit has its own vector cache, and each die of an MI300 its own L2. None of them sees the
// others' writes. Only an operation at agent scope, which is the whole GPU, gets past them all.
//
// Between kernels. The runtime releases at the end of a launch and acquires at the start of the next, at
// agent scope or wider. The table's sizes and all tensors travel so. What `publish` and others write for the
// host is in coherent pinned memory, and is read only after a wait.
//
// Atomics are relaxed, at agent scope. They all act on one copy of their word and order nothing else, so a
// kernel uses only what they return, and leaves the total to a later kernel.
//
// load_fresh is a relaxed load at agent scope. It gives some value that the word has had, which is enough to
// spare an atomic.
//
// In arrives_last, each thread's writes precede its own release fence, which precedes the barrier and so the
// count. The last block's count reads what all earlier counts left, and each of its threads has an acquire
// fence after that. One thread's fence is not enough: it waits only for its own wave's stores, and the
// barrier need not wait for those of the others. No fence clears the scalar cache, but the compiler reads
// through that only what the kernel cannot have written, and the last block has itself written to the buffer
// that it reads.
namespace dgk {
namespace platform {

// NVIDIA's barrier extends one thread's fence to the whole block.
DG_DEVICE void release_own_writes() {
#if DG_HIP
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#endif
}

DG_DEVICE bool acquire_if(bool is_last) {
#if DG_HIP
  if (is_last) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
#endif
  return is_last;
}

}  // namespace platform

template <class T>
DG_DEVICE T load_fresh(const T* address) {
  using Raw = platform::Raw<T>;
  Raw raw;
  DG_UNROLL
  for (u32 i = 0; i < sizeof(T) / sizeof(typename Raw::Piece); ++i) {
    raw.pieces[i] = platform::load_coherent(reinterpret_cast<const typename Raw::Piece*>(address) + i);
  }
  return bit_cast<T>(raw);
}

// True in the last of `blocks` to call it, which then sees what the others wrote. The counter starts at 0.
DG_DEVICE bool arrives_last(i64* counter, i64 blocks) {
  platform::release_own_writes();
  sync_block();
  bool is_last = false;
  if (thread_id() == 0) {
    fence();
    is_last = atomic_add(counter, 1) == blocks - 1;
    fence();
  }
  return platform::acquire_if(sync_block_or(is_last));
}

// The same for a kernel that can have no static shared memory, and lends a byte of its own. The counter is
// left at 0.
DG_DEVICE bool arrives_last(i64* counter, i64 blocks, bool& shared_flag) {
  platform::release_own_writes();
  sync_block();
  if (thread_id() == 0) {
    fence();
    shared_flag = atomic_add(counter, 1) == blocks - 1;
    if (shared_flag) *counter = 0;
    fence();
  }
  sync_block();
  return platform::acquire_if(shared_flag);
}

}  // namespace dgk
