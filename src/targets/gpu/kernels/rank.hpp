#pragma once

#include "kernels/numbers.hpp"

// A rank is an unsigned number that orders candidates completely: the key in its upper half, and the
// complement of the position in its lower. So ties go to the lower position, no two ranks are equal, and the
// order in which threads find them never shows. It is a u64, or a u128 if either part needs 64 bits.
// The rank 0 stands for no candidate.
namespace dgk {

// Bits that order as the keys do, with NaN the largest and -0.0 equal to 0.0.
template <class T>
DG_DEVICE auto ordered_bits(T key) {
  using Bits = decltype(platform::unsigned_of<sizeof(T) == 8 ? 8 : 4>());
  constexpr Bits kSign = Bits(1) << (8 * sizeof(Bits) - 1);
  if constexpr (kIsFloat<T>) {
    const auto x = widen(key);
    const Bits bits = x == 0 ? 0 : bit_cast<Bits>(x);
    return x != x ? Bits(~Bits(0)) : (bits & kSign) != 0 ? Bits(~bits) : Bits(bits | kSign);
  } else {
    return kIsSigned<T> ? Bits(Bits(i64(key)) ^ kSign) : Bits(key);
  }
}

template <class Rank, bool Largest, class T>
DG_DEVICE Rank rank_of(T key, i64 position) {
  constexpr int kHalf = 4 * sizeof(Rank);
  const auto bits = ordered_bits(key);
  return Rank(Largest ? bits : ~bits) << kHalf | Rank(~u64(position) << (64 - kHalf) >> (64 - kHalf));
}

DG_DEVICE i64 position_of(u64 rank) { return ~u32(rank); }
DG_DEVICE i64 position_of(u128 rank) { return i64(~u64(rank)); }

DG_DEVICE u64 leading_word(u64 rank) { return rank; }
DG_DEVICE u64 leading_word(u128 rank) { return u64(rank >> 64); }

DG_DEVICE int bit_width(u64 bits) { return 64 - leading_zeros(bits); }
DG_DEVICE int bit_width(u128 bits) {
  return leading_word(bits) != 0 ? 64 + bit_width(leading_word(bits)) : bit_width(u64(bits));
}

}  // namespace dgk
