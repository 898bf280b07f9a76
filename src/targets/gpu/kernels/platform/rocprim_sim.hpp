#pragma once

// The part of HIP and of AMD's instructions that rocPRIM's block algorithms use, on the simulator.

#define __host__
#define __device__
#define __shared__ static
#define _Float16 short

namespace dgk::platform {

struct Position {
  u32 x, y, z;
};

DG_DEVICE int read_any_lane(int value, int lane) { return read_lane(value, lane, kAnyLine); }

// The lane at `place` in the caller's group of `width`, or the caller's own if there is none.
DG_DEVICE int read_in_group(int value, int place, int width) {
  const int lane = lane_id();
  return read_any_lane(value, place >= 0 && place < width ? lane - lane % width + place : lane);
}

}  // namespace dgk::platform

#define threadIdx (dgk::platform::Position{dgk::thread_id(), 0, 0})
#define blockDim (dgk::platform::Position{dgk::platform::machine.threads, 1, 1})
#define blockIdx (dgk::platform::Position{dgk::block_id(0), dgk::block_id(1), dgk::block_id(2)})
#define gridDim (dgk::platform::Position{dgk::block_count(0), dgk::block_count(1), dgk::block_count(2)})

inline unsigned __lane_id() { return dgk::lane_id(); }
inline void __syncthreads() { dgk::sync_block(); }
inline void __builtin_amdgcn_fence(int, const char*) {}
inline void __builtin_amdgcn_wave_barrier() { dgk::sync_wave(dgk::platform::kAnyLine); }

inline int __shfl(int value, int lane, int width) {
  return dgk::platform::read_in_group(value, lane & (width - 1), width);
}
inline int __shfl_up(int value, int delta, int width) {
  return dgk::platform::read_in_group(value, __lane_id() % width - delta, width);
}
inline int __shfl_down(int value, int delta, int width) {
  return dgk::platform::read_in_group(value, __lane_id() % width + delta, width);
}
inline int __shfl_xor(int value, int mask, int width) {
  return dgk::platform::read_in_group(value, (__lane_id() % width) ^ mask, width);
}

// Moves within and between rows of 16 lanes. A lane with no source gets garbage.
inline int __builtin_amdgcn_mov_dpp(int value, int control, int, int, bool) {
  const int lane = __lane_id();
  const int row = lane / 16 * 16;
  int source = -1;
  if (control <= 0xff) {  // quad_perm
    source = lane / 4 * 4 + (control >> lane % 4 * 2 & 3);
  } else if (control >= 0x111 && control <= 0x11f) {  // row_shr
    if (lane - (control - 0x110) >= row) source = lane - (control - 0x110);
  } else if (control == 0x142 && dgk::kWaveSize == 64) {  // row_bcast:15
    source = row - 1;
  } else if (control == 0x143 && dgk::kWaveSize == 64) {  // row_bcast:31
    if (lane >= 32) source = 31;
  } else {
    dgk::trap("the simulator does not know this DPP control");
  }
  return dgk::platform::read_any_lane(value, source);
}

// The pattern holds three masks of five bits, which are and-ed, or-ed and xor-ed with the lane in its 32.
inline int __builtin_amdgcn_ds_swizzle(int value, int pattern) {
  const int place = ((__lane_id() & pattern) | pattern >> 5) ^ pattern >> 10;
  return dgk::platform::read_in_group(value, place & 31, 32);
}

// These appear only in functions that are never called.
int printf(const char* format, ...);
unsigned long long __ballot(int flag);
int __builtin_amdgcn_ds_permute(int address, int value);
int __any(int flag);
int __all(int flag);
int __popc(unsigned bits);
int __popcll(unsigned long long bits);
int __ffs(int bits);
int __ffsll(long long bits);
unsigned __mbcnt_lo(unsigned bits, unsigned add);
unsigned __mbcnt_hi(unsigned bits, unsigned add);
void __threadfence();
void __threadfence_block();
void __threadfence_system();
template <class T>
T atomicAdd(T* address, T value);
template <class T>
T atomicInc(T* address, T value);
template <class T>
T atomicExch(T* address, T value);
