// Functions of vectors of floats, each good to a few units in the last place for every argument. Highway
// includes this once for each instruction set, by its own kind of guard.
#if defined(DG_CPU_VECTOR_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef DG_CPU_VECTOR_MATH
#undef DG_CPU_VECTOR_MATH
#else
#define DG_CPU_VECTOR_MATH
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// Calls `visit` for each vector of `count` elements, and then for shorter ones, down to single elements.
template <class T = float, class Visit>
HWY_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  const hn::ScalableTag<T> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) visit(d, at);
  if constexpr (hn::MaxLanes(hn::ScalableTag<T>()) > 8) {
    for (; at + 4 <= count; at += 4) visit(hn::CappedTag<T, 4>(), at);
  }
  for (; at < count; ++at) visit(hn::CappedTag<T, 1>(), at);
}

// The highest power's coefficient comes first.
template <class D, class V, class... Others>
HWY_INLINE V polynomial(D d, V x, float first, Others... others) {
  V sum = hn::Set(d, first);
  ((sum = hn::MulAdd(sum, x, hn::Set(d, others))), ...);
  return sum;
}

// 2^n exp(r), by a minimax fit. The power is applied in two halves, so that it can reach the subnormal
// numbers.
template <class D, class V>
HWY_INLINE V exponential(D d, V x) {
  const hn::RebindToSigned<D> di;
  const V t = hn::Clamp(x, hn::Set(d, -104), hn::Set(d, 89));
  // Adding this rounds to a whole number, and leaves the sum of two biased exponents in the lowest bits.
  const V rounder = hn::Set(d, 0x1.8p23F + 254);
  const V biased = hn::MulAdd(t, hn::Set(d, std::numbers::log2e_v<float>), rounder);
  const V n = hn::Sub(biased, rounder);
  // The first part of log(2) is short enough for its product to be exact.
  const V r = hn::NegMulAdd(n, hn::Set(d, -2.12194440e-4F), hn::NegMulAdd(n, hn::Set(d, 0.693359375F), t));
  const V series =
      polynomial(d, r, 0.00138147897F, 0.00836872868F, 0.0416683853F, 0.166665211F, 0.49999994F, 1.0F, 1.0F);
  const auto both = hn::BitCast(di, biased);
  const auto half = hn::ShiftRight<1>(both);
  const V scaled = hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(half)));
  return hn::IfThenElse(hn::IsNaN(x), x,
                        hn::Mul(scaled, hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(both, half)))));
}

// 1 + sign * 2^(x * factor), for a product from -126 to 128. Nothing below 2^-24 matters in that sum, which
// makes this twice as fast as the full exponential.
template <class D, class V>
HWY_INLINE V one_plus_power(D d, V x, float factor, float sign) {
  // The product is n + f. Adding this rounds to a whole number, and leaves the biased exponent in the lowest
  // bits.
  const V rounder = hn::Set(d, 0x1.8p23F + 127);
  const V biased = hn::MulAdd(x, hn::Set(d, factor), rounder);
  const V f = hn::MulAdd(x, hn::Set(d, factor), hn::Sub(rounder, biased));
  // A minimax fit of 2^f, good to 1e-7.
  const V series = polynomial(d, f, sign * 0.00132647247F, sign * 0.00967151458F, sign * 0.0555073358F,
                              sign * 0.240222426F, sign * 0.693146974F, sign);
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
  return hn::MulAdd(series, power, hn::Set(d, 1));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  const V t = hn::Clamp(x, hn::Set(d, -89), hn::Set(d, 30));
  const V sum = one_plus_power(d, t, -std::numbers::log2e_v<float>, 1);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Div(hn::Set(d, 1), sum));
}

// Minimax fits: of erf(x) / x below 1, and of log2(1 - erf(x)) from there to 4. NaN takes the first.
template <class D, class V>
HWY_INLINE V error_function(D d, V x) {
  const V one = hn::Set(d, 1);
  const V near = hn::Mul(x, polynomial(d, hn::Mul(x, x), -0.000563142239F, 0.00491755176F, -0.0267113112F,
                                       0.112801798F, -0.37612325F, 1.12837911F));
  const V beyond = hn::Sub(hn::Min(hn::Abs(x), hn::Set(d, 4)), one);
  const V exponent = polynomial(d, beyond, -0.00165940111F, 0.0130210528F, -0.0591873303F, -1.21651947F,
                                -3.80721235F, -2.66841674F);
  return hn::IfThenElse(hn::Gt(hn::Abs(x), one), hn::CopySignToAbs(one_plus_power(d, exponent, 1, -1), x),
                        near);
}

// A minimax fit of tanh(x) / x below 0.625, where 1 - 2 / (1 + exp(2x)) would cancel. NaN takes the first.
template <class D, class V>
HWY_INLINE V hyperbolic_tangent(D d, V x) {
  const V near = hn::Mul(x, polynomial(d, hn::Mul(x, x), -0.00572163332F, 0.0206552222F, -0.0537451468F,
                                       0.133315146F, -0.333332837F, 1.0F));
  const V sum = one_plus_power(d, hn::Min(hn::Abs(x), hn::Set(d, 10)), 2 * std::numbers::log2e_v<float>, 1);
  const V far = hn::Sub(hn::Set(d, 1), hn::Div(hn::Set(d, 2), sum));
  return hn::IfThenElse(hn::Gt(hn::Abs(x), hn::Set(d, 0.625F)), hn::CopySignToAbs(far, x), near);
}

HWY_INLINE bool suits_reciprocal(float divisor) {
  return HWY_NATIVE_FMA != 0 && divisor > 0x1p-40F && divisor < 0x1p40F;
}

// The bits of x / divisor, without the slow divider: one correction by the exact remainder rounds the product
// rightly, unless something overflows or underflows.
template <class D, class V>
HWY_INLINE V quotient(D d, V x, float divisor, float reciprocal) {
  const V estimate = hn::Mul(x, hn::Set(d, reciprocal));
  // In this order, a zero keeps its sign.
  const V excess = hn::MulSub(estimate, hn::Set(d, divisor), x);
  const V corrected = hn::NegMulAdd(excess, hn::Set(d, reciprocal), estimate);
  // An overflow has left NaN.
  const auto is_safe = hn::Or(hn::Gt(hn::Abs(corrected), hn::Set(d, 0x1p-50F)), hn::Eq(x, hn::Zero(d)));
  return HWY_LIKELY(hn::AllTrue(d, is_safe)) ? corrected : hn::Div(x, hn::Set(d, divisor));
}

// `usual` where x lies strictly between the limits, and the C library's value in the other lanes.
template <class D, class V>
HWY_INLINE V within(D d, V x, float low, float high, V usual, float (*exact)(float)) {
  if (hn::AllTrue(d, hn::And(hn::Gt(x, hn::Set(d, low)), hn::Lt(x, hn::Set(d, high))))) return usual;
  std::array<float, hn::MaxLanes(D())> arguments;
  std::array<float, hn::MaxLanes(D())> values;
  hn::StoreU(x, d, arguments.data());
  hn::StoreU(usual, d, values.data());
  for (size_t i = 0; i < hn::Lanes(d); ++i) {
    if (!(arguments[i] > low && arguments[i] < high)) values[i] = exact(arguments[i]);
  }
  return hn::LoadU(d, values.data());
}

// To the nearest whole number, and halves to even. From 2^23 on, all floats are whole.
template <class D, class V>
HWY_INLINE V rounded(D d, V x) {
  if constexpr (HWY_TARGET != HWY_SCALAR && HWY_TARGET != HWY_EMU128) return hn::Round(x);
  const V whole = hn::Set(d, 0x1p23F);
  const V size = hn::Abs(x);
  return hn::IfThenElse(hn::Lt(size, whole), hn::CopySignToAbs(hn::Sub(hn::Add(size, whole), whole), x), x);
}

template <class D, class V>
HWY_INLINE V rounded_down(D d, V x) {
  const V nearest = rounded(d, x);
  return hn::IfThenElse(hn::Gt(nearest, x), hn::Sub(nearest, hn::Set(d, 1)), nearest);
}

}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
