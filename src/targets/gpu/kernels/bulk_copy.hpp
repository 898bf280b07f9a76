#pragma once

#include "kernels/barrier.hpp"
#include "kernels/matrix_units.hpp"

// Hopper's bulk copy engine. The simulator copies at once.
namespace dgk {

struct Pixel {
  i32 x, y, image;
};

#if DG_SIM

// Rows of channels, swizzled as Tile's are. `locate(row, at)` sets the other coordinates of each in turn.
template <class Locate>
void copy_box(void* to, const platform::TileMapFields& map, Barrier& barrier, i32 channel, i32 rows,
              const Locate& locate) {
  const i32 row_bytes = map.box[0] * map.element_bytes;
  if (shared_address(to) % (8 * row_bytes) != 0) trap("a box is misaligned");
  for (i32 row = 0; row < rows; ++row) {
    i64 at[map.kMostAxes] = {};
    locate(row, at);
    for (i32 byte = 0; byte < row_bytes; ++byte) {
      at[0] = channel + byte / map.element_bytes;
      i64 from = byte % map.element_bytes;
      bool inside = true;
      for (int axis = 0; axis < map.axes; ++axis) {
        inside &= at[axis] >= 0 && at[axis] < map.extents[axis];
        from += at[axis] * map.steps[axis];
      }
      const i32 place = row * row_bytes + byte;
      static_cast<u8*>(to)[place ^ (place >> 3 & (row_bytes - 16))] = inside ? map.address[from] : 0;
    }
  }
  barrier.change(0, -rows * row_bytes);
}

inline void copy_box(void* to, const void* map, Barrier& barrier, const i32 (&corner)[5]) {
  const auto& fields = *static_cast<const platform::TileMapFields*>(map);
  i32 rows = 1;
  for (int axis = 1; axis < fields.axes; ++axis) rows *= fields.box[axis];
  copy_box(to, fields, barrier, corner[0], rows, [&](i32 row, i64* at) {
    for (int axis = 1; axis < fields.axes; row /= fields.box[axis++])
      at[axis] = corner[axis] + row % fields.box[axis];
  });
}

inline void copy_pixels(void* to, const void* map, Barrier& barrier, i32 channel, Pixel next, u32 tap_x,
                        u32 tap_y) {
  const auto& fields = *static_cast<const platform::TileMapFields*>(map);
  const auto wraps = [&](i32& position, int axis) {
    position += fields.strides[axis];
    if (position < fields.extents[axis + 1] + fields.upper[axis]) return false;
    position = fields.lower[axis];
    return true;
  };
  copy_box(to, fields, barrier, channel, fields.box[1], [&](i32 /*row*/, i64* at) {
    at[1] = next.x + i32(tap_x);
    at[2] = next.y + i32(tap_y);
    at[3] = next.image;
    if (wraps(next.x, 0) && wraps(next.y, 1)) ++next.image;
  });
}

inline void copy_rows(void* to, const void* map, Barrier& barrier, i32 column, i32 row) {
  copy_box(to, map, barrier, {column, row});
}
inline void copy_row_groups(void* to, const void* map, Barrier& barrier, i32 column, i32 group) {
  copy_box(to, map, barrier, {column, 0, 0, 0, group});
}
inline void prefetch_map(const void* /*map*/) {}
inline void prefetch_line(const void* /*address*/) {}
template <int Registers, bool More>
void set_registers() {}

#else

// From a map of two axes, and from one of five whose box spans the middle three.
DG_DEVICE void copy_rows(void* to, const void* map, Barrier& barrier, i32 column, i32 row) {
  asm volatile(
      "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4}], [%2];" ::"r"(shared_address(to)),
      "l"(map), "r"(shared_address(&barrier)), "r"(column), "r"(row)
      : "memory");
}

DG_DEVICE void copy_row_groups(void* to, const void* map, Barrier& barrier, i32 column, i32 group) {
  asm volatile(
      "cp.async.bulk.tensor.5d.shared::cluster.global.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %4, %4, %5}], [%2];" ::"r"(shared_address(to)),
      "l"(map), "r"(shared_address(&barrier)), "r"(column), "r"(0), "r"(group)
      : "memory");
}

// From a map with walks: the pixels from `first` on, each moved by the tap's offsets.
DG_DEVICE void copy_pixels(void* to, const void* map, Barrier& barrier, i32 channel, Pixel first, u32 tap_x,
                           u32 tap_y) {
  asm volatile(
      "cp.async.bulk.tensor.4d.shared::cluster.global.im2col.mbarrier::complete_tx::bytes "
      "[%0], [%1, {%3, %4, %5, %6}], [%2], {%7, %8};" ::"r"(shared_address(to)),
      "l"(map), "r"(shared_address(&barrier)), "r"(channel), "r"(first.x), "r"(first.y), "r"(first.image),
      "h"(u16(tap_x)), "h"(u16(tap_y))
      : "memory");
}

DG_DEVICE void prefetch_line(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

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
