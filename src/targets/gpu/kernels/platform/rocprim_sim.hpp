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

}  // namespace dgk::platform

#define threadIdx (dgk::platform::Position{dgk::thread_id(), 0, 0})
#define blockDim (dgk::platform::Position{dgk::platform::machine.threads, 1, 1})
#define blockIdx (dgk::platform::Position{dgk::block_id(0), dgk::block_id(1), dgk::block_id(2)})
#define gridDim (dgk::platform::Position{dgk::block_count(0), dgk::block_count(1), dgk::block_count(2)})

inline unsigned __lane_id() { return dgk::lane_id(); }
inline void __syncthreads() { dgk::sync_block(); }
inline void __builtin_amdgcn_fence(int, const char*) {}
inline void __builtin_amdgcn_wave_barrier() { dgk::sync_wave(dgk::platform::kAnyLine); }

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
  return dgk::platform::read_any_lane(value, (__lane_id() & 32) | (place & 31));
}

// These appear only in functions that are never called.
unsigned long long __ballot(int flag);
int __builtin_amdgcn_ds_permute(int address, int value);
int __popc(unsigned bits);
int __popcll(unsigned long long bits);
void __threadfence();
