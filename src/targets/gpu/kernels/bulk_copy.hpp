#pragma once

#include "kernels/matrix_units.hpp"

// Hopper's bulk copy engine, and the barriers in shared memory on which its copies end. A barrier's phase
// ends when all have arrived and all announced bytes have landed. The simulator copies at once.
namespace dgk {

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

#if DG_SIM

// Rows of 128 bytes, swizzled as Tile's are, in the order of the map's other axes.
inline void copy_box(void* to, const void* map, Barrier& barrier, const i32 (&corner)[5]) {
  const auto& fields = *static_cast<const platform::TileMapFields*>(map);
  i32 bytes = fields.element_bytes;
  for (int axis = 0; axis < fields.axes; ++axis) bytes *= fields.box[axis];
  if (shared_address(to) % 1024 != 0 || fields.box[0] * fields.element_bytes != 128)
    trap("a box is misaligned");
  for (i32 at = 0; at < bytes; at += fields.element_bytes) {
    const unsigned char* from = fields.address;
    bool inside = true;
    for (int axis = 0, rest = at / fields.element_bytes; axis < fields.axes; rest /= fields.box[axis++]) {
      const i64 position = corner[axis] + rest % fields.box[axis];
      inside &= position < fields.extents[axis];
      from += position * fields.steps[axis];
    }
    unsigned char* const place = static_cast<unsigned char*>(to) + (at ^ (at >> 3 & 0x70));
    for (int i = 0; i < fields.element_bytes; ++i) place[i] = inside ? from[i] : 0;
  }
  barrier.change(0, -bytes);
}

inline void copy_rows(void* to, const void* map, Barrier& barrier, i32 column, i32 row) {
  copy_box(to, map, barrier, {column, row});
}
inline void copy_row_groups(void* to, const void* map, Barrier& barrier, i32 column, i32 group) {
  copy_box(to, map, barrier, {column, 0, 0, 0, group});
}
inline void prefetch_map(const void* /*map*/) {}
template <int Registers, bool More>
void set_registers() {}

#else

// From a map of two axes, and from one of five whose box spans the middle three.
DG_DEVICE void copy_rows(void* to, const void* map, Barrier& barrier, i32 column, i32 row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4}], "
      "[%2];" ::"r"(shared_address(to)),
      "l"(map), "r"(shared_address(&barrier)), "r"(column), "r"(row)
      : "memory");
}

DG_DEVICE void copy_row_groups(void* to, const void* map, Barrier& barrier, i32 column, i32 group) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1, {%3, %4, %4, "
      "%4, %5}], [%2];" ::"r"(shared_address(to)),
      "l"(map), "r"(shared_address(&barrier)), "r"(column), "r"(0), "r"(group)
      : "memory");
}

DG_DEVICE void prefetch_map(const void* map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(map) : "memory");
}

// By four waves together. They wait until others have given up enough.
template <int Registers, bool More>
DG_DEVICE void set_registers() {
  if constexpr (More) {
    asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Registers));
  } else {
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Registers));
  }
}

#endif

}  // namespace dgk
