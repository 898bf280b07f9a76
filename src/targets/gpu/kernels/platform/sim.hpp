#pragma once

#include "kernels/platform/basics.hpp"
#include "kernels/platform/sim_interface.hpp"

#define DG_SIM_KERNEL(name, threads, word_count, flat)                                             \
  DG_DECLARE_BODY(name, word_count)                                                                \
  static void dg_thread_##name() {                                                                 \
    dgk::body_of_##name(                                                                           \
        *static_cast<const dgk::platform::Words<word_count>*>(dgk::platform::machine.words));      \
  }                                                                                                \
  extern "C" __attribute__((visibility("default"))) const dgk::platform::Entry dg_entry_##name = { \
      dg_thread_##name, &dgk::platform::machine, threads, word_count, flat};                       \
  DG_BODY(dgk::body_of_##name, word_count)
#define DG_KERNEL(name, threads, word_count) DG_SIM_KERNEL(name, threads, word_count, false)
#define DG_RESIDENT_KERNEL(name, threads, word_count, blocks) DG_KERNEL(name, threads, word_count)
#define DG_FLAT_KERNEL(name, threads, word_count) DG_SIM_KERNEL(name, threads, word_count, true)

#define DG_MATH_FUNCTION(name) __builtin_##name

namespace dgk {
namespace platform {

// Not all zero, which keeps it out of .bss: the simulator takes that section to be the shared memory.
static Machine machine = {0, 1};

[[noreturn]] DG_DEVICE void fail(const char* why, bool is_access, i64 offset, i64 count, i64 size) {
  machine.fail(why, is_access, offset, count, size);
  __builtin_unreachable();
}

template <class T>
DG_DEVICE T load_coherent(const T* address) {
  return *address;
}

// What `lane` gave as `value`, or garbage if it took no part.
template <class T>
DG_DEVICE T read_lane(T value, int lane, int line) {
  auto* const bytes = reinterpret_cast<u8*>(&value);
  for (u64 done = 0; done < sizeof(T); done += sizeof(Offer)) {
    const u64 count = sizeof(T) - done < sizeof(Offer) ? sizeof(T) - done : sizeof(Offer);
    __builtin_memcpy(&machine.next_exchange->offers[machine.thread % kWaveSize], bytes + done, count);
    const Exchange* exchange = machine.meet_wave(line, false);
    if (lane >= 0 && (exchange->lanes >> lane & 1) != 0) {
      __builtin_memcpy(bytes + done, &exchange->offers[lane], count);
    } else {
      __builtin_memset(bytes + done, 0x7f, count);
    }
  }
  return value;
}

// Only one thread runs at a time.
template <class T>
DG_DEVICE T replace(T* address, T value) {
  static_assert((sizeof(T) == 4 || sizeof(T) == 8) && T(1) / 2 == 0,
                "atomics are for 32- and 64-bit integers");
  const T old = *address;
  *address = value;
  return old;
}

}  // namespace platform

DG_DEVICE u32 thread_id() { return platform::machine.thread; }
DG_DEVICE u32 lane_id() { return thread_id() % kWaveSize; }
DG_DEVICE u32 block_id(int axis = 0) { return platform::machine.block[axis]; }
DG_DEVICE u32 block_count(int axis = 0) { return platform::machine.blocks[axis]; }

DG_DEVICE unsigned char* dynamic_shared() {
  if (platform::machine.dynamic_shared == nullptr) {
    platform::fail("it was launched without dynamic shared memory", false, 0, 0, 0);
  }
  return platform::machine.dynamic_shared;
}

DG_DEVICE void sync_block(int line = __builtin_LINE()) { platform::machine.meet_block(line, false); }
DG_DEVICE bool sync_block_or(bool flag, int line = __builtin_LINE()) {
  return platform::machine.meet_block(line, flag);
}
DG_DEVICE void fence() {}
DG_DEVICE void await_earlier_kernels() {}
DG_DEVICE void let_later_kernels_start() {}
template <int Threads>
DG_DEVICE void prefetch(u64 /*address*/, u64 /*bytes*/) {}

DG_DEVICE void sync_wave(int line = __builtin_LINE()) { platform::machine.meet_wave(line, false); }
DG_DEVICE u64 ballot(bool flag, int line = __builtin_LINE()) {
  return platform::machine.meet_wave(line, flag)->votes;
}

template <class T>
DG_DEVICE T shuffle(T value, int lane, int line = __builtin_LINE()) {
  return platform::read_lane(value, lane & (kWaveSize - 1), line);
}

template <class T>
DG_DEVICE T shuffle_xor(T value, int mask, int line = __builtin_LINE()) {
  return shuffle(value, lane_id() ^ mask, line);
}

template <class T>
DG_DEVICE T shuffle_up(T value, int delta, int line = __builtin_LINE()) {
  const int lane = lane_id();
  return shuffle(value, lane < delta ? lane : lane - delta, line);
}

template <class T>
DG_DEVICE T atomic_add(T* address, platform::Plain<T> value) {
  return platform::replace(address, T(u64(*address) + u64(value)));
}

template <class T>
DG_DEVICE T atomic_or(T* address, platform::Plain<T> value) {
  return platform::replace(address, *address | value);
}

template <class T>
DG_DEVICE T atomic_min(T* address, platform::Plain<T> value) {
  return platform::replace(address, value < *address ? value : *address);
}

template <class T>
DG_DEVICE T atomic_max(T* address, platform::Plain<T> value) {
  return platform::replace(address, value > *address ? value : *address);
}

DG_DEVICE i32 atomic_exchange(i32* address, i32 value) { return platform::replace(address, value); }

DG_DEVICE int pop_count(u32 bits) { return __builtin_popcount(bits); }
DG_DEVICE int pop_count(u64 bits) { return __builtin_popcountll(bits); }
DG_DEVICE int leading_zeros(u32 bits) { return bits == 0 ? 32 : __builtin_clz(bits); }
DG_DEVICE int leading_zeros(u64 bits) { return bits == 0 ? 64 : __builtin_clzll(bits); }
DG_DEVICE int trailing_zeros(u32 bits) { return bits == 0 ? 32 : __builtin_ctz(bits); }
DG_DEVICE int trailing_zeros(u64 bits) { return bits == 0 ? 64 : __builtin_ctzll(bits); }

DG_DEVICE f32 to_f32(f16 value) {
  const u32 sign = u32(value.bits & 0x8000) << 16;
  const u32 shifted = u32(value.bits & 0x7fff) << 13;
  if ((value.bits & 0x7c00) == 0x7c00) return bit_cast<f32>(sign | 0x7f800000 | shifted);
  return bit_cast<f32>(sign | shifted) * 0x1p112F;  // the difference of the exponents' biases
}

DG_DEVICE f16 to_f16(f32 value) {
  const u32 sign = bit_cast<u32>(value) >> 16 & 0x8000;
  const f32 magnitude = __builtin_fabsf(value);
  if (value != value) return {u16(sign | 0x7e00)};
  if (magnitude >= 0x1p16F) return {u16(sign | 0x7c00)};
  if (magnitude < 0x1p-14F) return {u16(sign | u32(__builtin_rintf(magnitude * 0x1p24F)))};
  const u32 rebiased = bit_cast<u32>(magnitude) - (112 << 23);
  return {u16(sign | (rebiased + 0xfff + (rebiased >> 13 & 1)) >> 13)};
}

DG_DEVICE bf16 to_bf16(f32 value) { return platform::round_to_bf16(value); }

}  // namespace dgk
