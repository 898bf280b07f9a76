#pragma once

#include "kernels/exchange.hpp"
#include "kernels/numbers.hpp"

// Atomic updates whose result does not depend on their order, for elements of 4 and 8 bytes.
namespace dgk {

// NaN wins, and 0.0 is above -0.0.
template <bool Greatest, class T>
DG_DEVICE void atomic_extreme(T* address, T value) {
  // Looking first spares most atomics, and leaves alone a NaN that the data came with.
  const T seen = load_fresh(address);
  if constexpr (kIsFloat<T>) {
    using Bits = decltype(platform::unsigned_of<sizeof(T)>());
    using Signed = decltype(platform::signed_of<sizeof(T)>());
    if (seen != seen || (Greatest ? seen > value : seen < value) ||
        bit_cast<Bits>(seen) == bit_cast<Bits>(value))
      return;
    // Positive floats order as signed integers do, and negative ones against the unsigned.
    const Signed bits = value == value ? bit_cast<Signed>(value) : Greatest ? highest<Signed>() : Signed(-1);
    if (bits >= 0) {
      auto* const word = reinterpret_cast<Signed*>(address);
      Greatest ? atomic_max(word, bits) : atomic_min(word, bits);
    } else {
      auto* const word = reinterpret_cast<Bits*>(address);
      Greatest ? atomic_min(word, Bits(bits)) : atomic_max(word, Bits(bits));
    }
  } else if (Greatest ? integer_less(seen, value) : integer_less(value, seen)) {
    Greatest ? atomic_max(address, value) : atomic_min(address, value);
  }
}

}  // namespace dgk
