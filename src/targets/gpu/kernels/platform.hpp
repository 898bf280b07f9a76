#pragma once

// All that a kernel may use of its device, with the same meaning on CUDA, HIP and the simulator. Kernels are
// C++17 and include no standard header.
//
// Macros, each 0 or 1   DG_CUDA, DG_HIP, DG_SIM; DG_AMD (also when simulated); DG_CHECKED; DG_MATRIX_MMA,
//                       DG_MATRIX_MFMA, DG_MATRIX_WMMA; DG_FLOAT8, DG_FLOAT8_MI300
// Macros, numbers       DG_WAVE_SIZE, DG_MATRIX_HALVES, DG_MATRIX_BYTES
// Declarations          DG_DEVICE, DG_SHARED, dynamic_shared(), DG_UNROLL, DG_NO_UNROLL
// Entry points          DG_KERNEL(name, threads, word_count) { ... words[i] ... } at global scope;
//                       DG_FLAT_KERNEL if it has no barrier, wave operation or shared memory;
//                       DG_RESIDENT_KERNEL(..., blocks) if a compute unit is to hold that many
// Clusters              After `#define DG_CLUSTER n`, what the kernel sees as a block is a cluster of n,
//                       whose threads meet only through kernels/cluster.hpp
// Order of kernels      await_earlier_kernels(), before which it may only prefetch<Threads>(address, bytes);
//                       let_later_kernels_start()
// Position              kWaveSize, thread_id(), lane_id(), block_id(axis), block_count(axis)
// By the whole block    sync_block(), sync_block_or(flag)
// By the whole wave     sync_wave(), ballot(flag), shuffle(value, lane), shuffle_xor(value, mask),
//                       shuffle_up(value, delta), in which the first `delta` lanes keep their value
// Memory                Span, Vec, global_pointer<T>(address), mark_global(pointer);
//                       fence(), for kernels/exchange.hpp
// Atomics               atomic_add, atomic_min, atomic_max, atomic_or, atomic_exchange
// Numbers               bit_cast, to_f32, to_f16, to_bf16, pop_count, leading_zeros, trailing_zeros,
//                       math::, math::fast::
// Failure               trap(why)

#if DG_CUDA
#include "kernels/platform/cuda.hpp"
#elif DG_HIP
#include "kernels/platform/hip.hpp"
#else
#include "kernels/platform/sim.hpp"
#endif

#include "kernels/platform/math.hpp"
#include "kernels/platform/memory.hpp"
