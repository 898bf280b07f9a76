#pragma once

#include "kernels/platform/basics.hpp"
#include "kernels/platform/fault.hpp"

// What CUDA and HIP spell alike.

#ifdef DG_CLUSTER
#define DG_CLUSTER_SIZE __cluster_dims__(DG_CLUSTER, 1, 1)
#else
#define DG_CLUSTER 1
#define DG_CLUSTER_SIZE
#endif

#define DG_BOUNDED_KERNEL(name, word_count, ...)                            \
  DG_DECLARE_BODY(name, word_count)                                         \
  extern "C" __global__ void DG_CLUSTER_SIZE __launch_bounds__(__VA_ARGS__) \
      name(const DG_GRID_CONSTANT dgk::platform::Words<word_count> words) { \
    dgk::body_of_##name(words);                                             \
  }                                                                         \
  DG_BODY(dgk::body_of_##name, word_count)
#define DG_KERNEL(name, threads, word_count) DG_BOUNDED_KERNEL(name, word_count, (threads) / DG_CLUSTER)
#define DG_RESIDENT_KERNEL(name, threads, word_count, blocks) \
  DG_BOUNDED_KERNEL(name, word_count, (threads) / DG_CLUSTER, blocks)
#define DG_FLAT_KERNEL DG_KERNEL

extern __shared__ __attribute__((aligned(16))) unsigned char dg_dynamic_shared[];

#if DG_CHECKED
// The host reads it after each launch.
extern "C" {
__device__ __attribute__((used)) dgk::platform::Fault dg_fault;
}
#endif

namespace dgk {

DG_DEVICE u32 thread_id() { return u32(blockIdx.x) % DG_CLUSTER * u32(blockDim.x) + u32(threadIdx.x); }
DG_DEVICE u32 lane_id() { return u32(threadIdx.x) % kWaveSize; }
DG_DEVICE u32 block_id(int axis = 0) {
  return axis == 0 ? u32(blockIdx.x) / DG_CLUSTER : axis == 1 ? u32(blockIdx.y) : u32(blockIdx.z);
}
DG_DEVICE u32 block_count(int axis = 0) {
  return axis == 0 ? u32(gridDim.x) / DG_CLUSTER : axis == 1 ? u32(gridDim.y) : u32(gridDim.z);
}

DG_DEVICE unsigned char* dynamic_shared() { return dg_dynamic_shared; }

DG_DEVICE void sync_block() { __syncthreads(); }
DG_DEVICE bool sync_block_or(bool flag) { return __syncthreads_or(flag) != 0; }
DG_DEVICE void fence() { __threadfence(); }

DG_DEVICE int pop_count(u32 bits) { return __popc(bits); }
DG_DEVICE int pop_count(u64 bits) { return __popcll(bits); }
DG_DEVICE int leading_zeros(u32 bits) { return __clz(i32(bits)); }
DG_DEVICE int leading_zeros(u64 bits) { return __clzll(i64(bits)); }
DG_DEVICE int trailing_zeros(u32 bits) { return leading_zeros(u32(__brev(bits))); }
DG_DEVICE int trailing_zeros(u64 bits) { return leading_zeros(u64(__brevll(bits))); }

namespace platform {

// The hardware shuffles 32 bits at a time.
template <class T, class Move>
DG_DEVICE T move_words(const T& value, Move move) {
  struct alignas(alignof(T) > 4 ? alignof(T) : 4) Padded {
    T value;
  };
  struct Pieces {
    i32 words[sizeof(Padded) / 4];
  };
  Pieces pieces = bit_cast<Pieces>(Padded{value});
  DG_UNROLL
  for (i32& word : pieces.words) word = move(word);
  return bit_cast<Padded>(pieces).value;
}

// A trap would take the whole process's context with it, so a checked kernel leaves a record and ends early.
DG_DEVICE void end_thread();
DG_DEVICE void abort_kernel();

#if DG_CHECKED
__device__ inline __attribute__((noinline)) void record_fault(const char* why, bool is_access, i64 offset,
                                                              i64 count, i64 size) {
  if (atomicExch(&dg_fault.raised, 1U) != 0) return;
  dg_fault.is_access = is_access;
  dg_fault.offset = offset;
  dg_fault.count = count;
  dg_fault.size = size;
  for (u32 i = 0; i + 1 < sizeof dg_fault.why && why[i] != 0; ++i) dg_fault.why[i] = why[i];
  fence();
}
#endif

DG_DEVICE void fail(const char* why, bool is_access, i64 offset, i64 count, i64 size) {
#if DG_CHECKED
  record_fault(why, is_access, offset, count, size);
  end_thread();
#else
  abort_kernel();
#endif
}

}  // namespace platform
}  // namespace dgk
