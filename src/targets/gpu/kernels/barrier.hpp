#pragma once

#include "kernels/platform.hpp"

namespace dgk {

// A barrier in shared memory, on which copies can end. A phase ends when all have arrived and all announced
// bytes have landed.
struct Barrier {
#if DG_SIM
  u8 arrivals, pending, phase;
  i32 bytes;

  void start(int count) { *this = {u8(count), u8(count), 0, 0}; }
  void arrive(i32 announced = 0) { change(1, announced); }
  // By the whole wave: returns once the phase of that parity has ended.
  void await(u32 parity, int line = __builtin_LINE()) const {
    sync_wave(line);
    for (bool again = false; *static_cast<const volatile u8*>(&phase) == parity; again = true)
      platform::machine.give_way(line, again);
    sync_wave(line);
  }

  void change(int arrived, i32 announced) {
    if (arrived > pending) trap("a barrier has more arrivals than it expects");
    pending -= arrived;
    bytes += announced;
    if (pending == 0 && bytes == 0) *this = {arrivals, arrivals, u8(phase ^ 1), 0};
  }
#else
  u64 state;

  DG_DEVICE void start(int count) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(shared_address(this)), "r"(count)
                 : "memory");
  }
  DG_DEVICE void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(shared_address(this)) : "memory");
  }
  DG_DEVICE void arrive(i32 announced) {
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(shared_address(this)),
                 "r"(announced)
                 : "memory");
  }
  DG_DEVICE void await(u32 parity) const {
    asm volatile(
        "{ .reg .pred ended; again: mbarrier.try_wait.parity.shared::cta.b64 ended, [%0], %1; @!ended bra "
        "again; }" ::"r"(shared_address(this)),
        "r"(parity)
        : "memory");
  }
#endif
};

}  // namespace dgk
