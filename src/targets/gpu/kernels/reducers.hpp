#pragma once

#include "kernels/pointwise.hpp"
#include "kernels/rank.hpp"

// The partial result of a reduction over elements of type T. `none()` is that of no element, `of` that of
// one, and `+` joins two. They are plain structs, so that they can lie in shared memory and cross lanes.
namespace dgk {

// Either zero may win, as it may by the order of a reduction anyway.
template <bool Largest, class T>
DG_DEVICE T extreme_of(T a, T b) {
  if constexpr (kSame<T, f32>) return fn::clip<Largest>(a, b);
  return Largest ? fn::max(a, b) : fn::min(a, b);
}

#define DG_REDUCER(Name, identity, join)                                                     \
  template <class T>                                                                         \
  struct Name {                                                                              \
    Wide<T> value;                                                                           \
    DG_DEVICE static Name none() { return {identity}; }                                      \
    DG_DEVICE static Name of(T element, i64 /*position*/) { return {widen(element)}; }       \
    DG_DEVICE Name operator+(const Name& other) const { return {join(value, other.value)}; } \
    DG_DEVICE T result() const { return convert<T>(value); }                                 \
  };
DG_REDUCER(Sum, 0, fn::add)
DG_REDUCER(Product, 1, fn::mul)
DG_REDUCER(Minimum, highest<Wide<T>>(), extreme_of<false>)
DG_REDUCER(Maximum, lowest<Wide<T>>(), extreme_of<true>)
#undef DG_REDUCER

// Of bytes that come straight from memory, which need none of the care of `integer_less`.
template <class T>
struct LoadedMaximum {
  i32 value;
  DG_DEVICE static LoadedMaximum none() { return {lowest<T>()}; }
  DG_DEVICE static LoadedMaximum of(T element, i64 /*position*/) { return {opaque(i32(element))}; }
  DG_DEVICE LoadedMaximum operator+(const LoadedMaximum& other) const {
    return {greatest(value, other.value)};
  }
  DG_DEVICE T result() const { return T(value); }
};

// The position of the largest or smallest element; NaN beats both. Of equals, the first wins, or the last.
template <class T, bool Largest, bool Last>
struct Extreme {
  Wide<T> value;
  i64 position;  // -1 if there is none

  DG_DEVICE static Extreme none() { return {0, -1}; }
  DG_DEVICE static Extreme of(T element, i64 position) { return {widen(element), position}; }
  DG_DEVICE i64 result() const { return greatest<i64>(position, 0); }

  DG_DEVICE Extreme operator+(const Extreme& other) const {
    bool wins = Last ? other.position > position : other.position < position;
    if (beats(other) || other.beats(*this)) wins = other.beats(*this);
    if (position < 0 || other.position < 0) wins = position < 0;
    return {wins ? other.value : value, wins ? other.position : position};
  }

  DG_DEVICE bool beats(const Extreme& other) const {
    return (Largest ? fn::less(other.value, value) : fn::less(value, other.value)) ||
           (value != value && other.value == other.value);
  }
};

// The same with one comparison, where the element and its position each fit 32 bits.
template <class T, bool Largest, bool Last>
struct RankedExtreme {
  u64 rank;  // 0 if there is none

  DG_DEVICE static RankedExtreme none() { return {0}; }
  DG_DEVICE static RankedExtreme of(T element, i64 position) {
    const u32 bits = ordered_bits(element);
    const u32 key = Largest || widen(element) != widen(element) ? bits : ~bits;
    return {u64(key) << 32 | (Last ? u32(position) : ~u32(position))};
  }
  DG_DEVICE i64 result() const { return Last || rank == 0 ? u32(rank) : ~u32(rank); }
  DG_DEVICE RankedExtreme operator+(const RankedExtreme& other) const { return {greatest(rank, other.rank)}; }
};

// rocPRIM also joins what it reads from absent lanes, and drops the result, so counts must wrap around.
struct Join {
  template <class T>
  DG_DEVICE T operator()(const T& a, const T& b) const {
    if constexpr (__is_class(T)) {
      return a + b;
    } else {
      return fn::add(a, b);
    }
  }
};

}  // namespace dgk
