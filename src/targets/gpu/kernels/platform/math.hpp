#pragma once

// The accurate functions of each platform's library. Nothing is contracted: only `fma` rounds once.
namespace dgk::math {

#define DG_UNARY(name)                                               \
  DG_DEVICE f32 name(f32 x) { return DG_MATH_FUNCTION(name##f)(x); } \
  DG_DEVICE f64 name(f64 x) { return DG_MATH_FUNCTION(name)(x); }
DG_UNARY(exp)
DG_UNARY(log)
DG_UNARY(log1p)
DG_UNARY(sqrt)
DG_UNARY(sin)
DG_UNARY(cos)
DG_UNARY(tan)
DG_UNARY(asin)
DG_UNARY(acos)
DG_UNARY(atan)
DG_UNARY(sinh)
DG_UNARY(cosh)
DG_UNARY(tanh)
DG_UNARY(asinh)
DG_UNARY(acosh)
DG_UNARY(atanh)
DG_UNARY(erf)
DG_UNARY(floor)
DG_UNARY(ceil)
DG_UNARY(rint)
DG_UNARY(fabs)
#undef DG_UNARY

DG_DEVICE f32 fmod(f32 x, f32 y) { return DG_MATH_FUNCTION(fmodf)(x, y); }
DG_DEVICE f64 fmod(f64 x, f64 y) { return DG_MATH_FUNCTION(fmod)(x, y); }
DG_DEVICE f32 pow(f32 x, f32 y) { return DG_MATH_FUNCTION(powf)(x, y); }
DG_DEVICE f64 pow(f64 x, f64 y) { return DG_MATH_FUNCTION(pow)(x, y); }
DG_DEVICE f32 fma(f32 x, f32 y, f32 z) { return DG_MATH_FUNCTION(fmaf)(x, y, z); }
DG_DEVICE f64 fma(f64 x, f64 y, f64 z) { return DG_MATH_FUNCTION(fma)(x, y, z); }
// The number, if the other is NaN.
DG_DEVICE f32 fmax(f32 x, f32 y) { return DG_MATH_FUNCTION(fmaxf)(x, y); }

// One instruction each, and right to about 2^-22. Subnormal numbers may count as 0.
namespace fast {

DG_DEVICE f32 exp2(f32 x) {
#if DG_CUDA
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#else
  return DG_MATH_FUNCTION(exp2f)(x);
#endif
}

DG_DEVICE f32 reciprocal(f32 x) {
#if DG_CUDA
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
#elif DG_HIP
  return __builtin_amdgcn_rcpf(x);
#else
  return 1 / x;
#endif
}

DG_DEVICE f32 exp(f32 x) { return exp2(x * 1.44269504F); }

}  // namespace fast
}  // namespace dgk::math
