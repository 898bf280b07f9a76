#pragma once

#include "kernels/platform.hpp"

// Arithmetic on sizes and indices, and the faults that a bad index leaves in the table.
namespace dgk {

template <class T>
DG_DEVICE T least(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DG_DEVICE T greatest(T a, T b) {
  return a < b ? b : a;
}

// Integers that a model computes are compared by the next two. When NVRTC 12.8 to 13.0 joins two narrow
// minima or maxima into one instruction, it may drop the negation of an operand; and it finds them behind any
// choice or mask that depends on a comparison. It leaves 64-bit ones in assembly alone.
template <class T>
DG_DEVICE bool integer_less(T a, T b) {
#if DG_CUDA
  u32 mask;
  if constexpr (T(0) < T(-1)) {
    asm("set.lt.u32.u64 %0, %1, %2;" : "=r"(mask) : "l"(u64(a)), "l"(u64(b)));
  } else {
    asm("set.lt.u32.s64 %0, %1, %2;" : "=r"(mask) : "l"(i64(a)), "l"(i64(b)));
  }
  return mask != 0;
#else
  return a < b;
#endif
}

template <bool Greatest, class T>
DG_DEVICE T integer_extreme(T a, T b) {
  return integer_less(a, b) == Greatest ? b : a;
}

// An index that is known to fit 32 bits. If NVRTC 13.0 sees the 64 bits that it came from, it computes
// offsets in the upper halves of products, and then takes two of those that differ to be equal.
template <class T>
DG_DEVICE i32 narrowed(T index) {
#if DG_CUDA
  if constexpr (sizeof(T) == 8) {
    i32 result;
    asm("cvt.u32.u64 %0, %1;" : "=r"(result) : "l"(u64(index)));
    return result;
  }
#endif
  return i32(index);
}

// Sizes are computed before the checks on them, so a divisor of 0 must not trap.
template <class T>
DG_DEVICE T divide_down(T a, T b) {
  if (b == 0) return 0;
  if (b == T(-1) && b < 0) return T(0 - u64(a));
  return a / b - (a % b != 0 && (a < 0) != (b < 0));
}

template <class T>
DG_DEVICE T modulo(T a, T b) {
  if (b == 0 || (b == T(-1) && b < 0)) return 0;
  const T rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

template <class Rising>
DG_DEVICE i64 count_below(i64 length, Rising rising, i64 key) {
  i64 low = 0;
  for (i64 high = length; low < high;) {
    const i64 middle = (low + high) / 2;
    rising(middle) < key ? low = middle + 1 : high = middle;
  }
  return low;
}

// Scratch space is planned in words.
template <class To, class From>
DG_DEVICE Span<To> view_as(Span<From> words) {
  return {reinterpret_cast<To*>(words.data), words.size * i64(sizeof(From)) / i64(sizeof(To))};
}

// A site's words start at 0, so the lowest index is kept as the greatest distance from the largest i64.
DG_DEVICE void report_fault(i64* site, i64 index) {
  atomic_or(site, 1);
  atomic_max(reinterpret_cast<u64*>(site + 1), (~0ULL >> 1) - u64(index));
}

// A thread's lowest bad index at one site, which it reports as it ends.
struct PendingFault {
  i64* site;
  bool is_raised = false;
  i64 lowest = ~0ULL >> 1;

  DG_DEVICE ~PendingFault() {
    if (is_raised) report_fault(site, lowest);
  }
};

DG_DEVICE void report_fault(PendingFault* fault, i64 index) {
  fault->is_raised = true;
  fault->lowest = least(fault->lowest, index);
}

// The index counted from the start of the axis, or -1 after a fault.
template <bool Wraps, class Site>
DG_DEVICE i64 checked_index(i64 index, i64 size, Site* site) {
  const i64 from_start = Wraps && index < 0 ? index + size : index;
  if (u64(from_start) < u64(size)) return from_start;
  report_fault(site, index);
  return -1;
}

}  // namespace dgk
