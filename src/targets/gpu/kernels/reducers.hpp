#pragma once

#include "kernels/pointwise.hpp"

// The partial result of a reduction over elements of type T. `none()` is that of no element, `of` that of
// one, and `+` joins two. They are plain structs, so that they can lie in shared memory and cross lanes.
namespace dgk {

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
DG_REDUCER(Minimum, highest<Wide<T>>(), fn::min)
DG_REDUCER(Maximum, lowest<Wide<T>>(), fn::max)
#undef DG_REDUCER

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
