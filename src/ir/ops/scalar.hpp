#pragma once

#include <cstdint>

#include "ir/ops/pointwise.hpp"

// The pointwise functions of one or two operands on single numbers, before rounding to the element type.
namespace dg {

double apply_to_floats(Fn fn, double a, double b);
// The operands are of type `dtype`, widened. A divisor must not be 0.
int64_t apply_to_integers(Fn fn, DType dtype, int64_t a, int64_t b);

}  // namespace dg
