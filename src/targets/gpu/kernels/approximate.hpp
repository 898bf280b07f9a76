#pragma once

#include "kernels/platform.hpp"

// The IR's approximate functions, for results that are about to be rounded to a half type. NaN stays NaN.
namespace dgk::approximate {

DG_DEVICE f32 with_sign_of(f32 magnitude, f32 x) {
  return bit_cast<f32>(bit_cast<u32>(magnitude) | (bit_cast<u32>(x) & 0x80000000U));
}

DG_DEVICE f32 sigmoid(f32 x) { return math::fast::reciprocal(1 + math::fast::exp(-x)); }

DG_DEVICE f32 tanh(f32 x) { return math::fabs(x) < 0x1p-7F ? x : math::fma(2.0F, sigmoid(2 * x), -1.0F); }

// 1 - 2^(-x p(x)), with the polynomial that makes the largest error least: 6e-7.
DG_DEVICE f32 erf(f32 x) {
  const f32 a = math::fabs(x);
  f32 p = math::fma(a, 0.00294416002F, -0.0295900498F);
  p = math::fma(a, p, 0.148665637F);
  p = math::fma(a, p, 0.918509364F);
  p = math::fma(a, p, 1.62788904F);
  return with_sign_of(1 - math::fast::exp2(-a * p), x);
}

}  // namespace dgk::approximate
