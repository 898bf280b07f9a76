#pragma once

#include "kernels/matrix_units.hpp"

namespace dgk {

// Moves a thread's `Count` pieces of a tile to shared memory. They are there after `land` and the end of the
// copy group: NVIDIA's hardware copies in the background, and elsewhere the pieces wait in registers.
template <class T, int Width, int Count, bool Reused, int Fill = 0>
class TileCopy {
  using Raw = platform::Raw<Vec<T, Width>>;

 public:
  template <class Index>
  DG_DEVICE void start([[maybe_unused]] int piece, [[maybe_unused]] T* to, Span<const T> from, Index offset,
                       bool valid) {
#if DG_MATRIX_MMA
    if constexpr (kInBackground) {
      // The hardware fills only with zeros.
      if (Fill != 0 && !valid)
        return void(*reinterpret_cast<Raw*>(to) = bit_cast<Raw>(filled<T, Width, Fill>()));
      return start_copy<Width * sizeof(T), Reused>(to, valid ? from.at(offset, Width) : from.data + offset,
                                                   valid);
    }
#endif
#if DG_AMD
    held_[piece] = bit_cast<Held>(filled<T, Width, Fill>());
    if (valid) held_[piece] = bit_cast<Held>(from.template load<Width>(offset));
#else
    held_[piece] = valid ? from.template load<Width>(offset) : filled<T, Width, Fill>();
#endif
  }

  DG_DEVICE void land(int piece, T* to) const {
    if constexpr (!kInBackground) *reinterpret_cast<Raw*>(to) = bit_cast<Raw>(held_[piece]);
  }

 private:
#if DG_MATRIX_MMA
  static constexpr bool kInBackground = Width * sizeof(T) >= 4;
#else
  static constexpr bool kInBackground = false;
#endif
#if DG_AMD
  // Narrow elements would be unpacked, and so waited for, as soon as they are asked for.
  using Held = Raw;
#else
  using Held = Vec<T, Width>;
#endif
  Held held_[Count];
};

#if DG_HIP && defined(__GFX12__)
// gfx12 counts loads apart. Clang has no built-in for that wait, and does not take the older one for it.
__device__ void await_loads(short left) __asm("llvm.amdgcn.s.wait.loadcnt");
#endif

#if !DG_MATRIX_MMA
DG_DEVICE void end_copy_group() {}
template <int Pending>
DG_DEVICE void await_copy_groups() {
  // Every piece has landed, but the compiler cannot tell that one which was started has. Without this it
  // waits between the next step's loads.
#if DG_HIP && defined(__GFX12__)
  await_loads(0);
#elif DG_HIP
  __builtin_amdgcn_s_waitcnt(0);
#endif
}
#endif

// How `Threads` threads share the copying of a tile: each takes the same piece of every kRowsAtOnce-th row.
template <int Threads, int Depth, int Width>
struct TilePieces {
  static constexpr int kRowsAtOnce = Threads * Width / Depth;
  template <int Rows>
  static constexpr int kCount = (Rows + kRowsAtOnce - 1) / kRowsAtOnce;

  DG_DEVICE static int row(int piece) { return piece * kRowsAtOnce + first() / Depth; }
  DG_DEVICE static int depth() { return first() % Depth; }

  // Calls `visit` with the number and the place of each of the thread's pieces among a tile's `Rows` rows.
  template <int Rows, class T, class Visit>
  DG_DEVICE static void for_each(Tile<T, Depth> tile, const Visit& visit) {
    DG_UNROLL
    for (int i = 0; i < kCount<Rows>; ++i) {
      if (row(i) < Rows) visit(i, tile.template at<Width>(row(i), depth()));
    }
  }

 private:
  DG_DEVICE static u32 first() { return thread_id() % Threads * Width; }
};

}  // namespace dgk
