#include "targets/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>
#include <numeric>

#include "base/switches.hpp"

// These loops mostly wait for memory, so on x86 AVX2 and the baseline are enough.
#define HWY_DISABLED_TARGETS (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3 | HWY_AVX3_DL)
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>

// These must come after it.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using Bool = uint8_t;

// Fills `result` with what `compute` gives for each vector, and then for each single float that is left.
template <class Compute>
HWY_INLINE void fill_lanes(float* result, int64_t count, const Compute& compute) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) hn::StoreU(compute(d, at), d, result + at);
  for (const hn::CappedTag<float, 1> one; at < count; ++at) hn::StoreU(compute(one, at), one, result + at);
}

// Highway's own is undefined for NaN and beyond these limits.
template <class D, class V>
HWY_INLINE V exponential(D d, V x) {
  const V limit = hn::Set(d, 104);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Clamp(x, hn::Neg(limit), limit)));
}

// 1 + exp(-x). Nothing below 2^-24 matters in that sum, nor anything near
// overflow in its reciprocal, which makes this twice as fast as the full exponential. NaN gives a
// number.
template <class D, class V>
HWY_INLINE V one_plus_decay(D d, V x) {
  const auto constant = [d](float value) HWY_ATTR { return hn::Set(d, value); };
  const V t = hn::Clamp(x, constant(-89), constant(30));
  // exp(-t) = 2^(n + f). Adding this rounds to a whole number, and leaves the biased exponent in the lowest
  // bits.
  const V rounder = constant(0x1.8p23F + 127);
  const V biased = hn::NegMulAdd(t, constant(std::numbers::log2e_v<float>), rounder);
  const V f = hn::NegMulAdd(t, constant(std::numbers::log2e_v<float>), hn::Sub(rounder, biased));
  // A minimax fit of 2^f, good to 1e-7.
  V series = constant(0.00132647247F);
#pragma GCC unroll 5
  for (const float coefficient : {0.00967151458F, 0.0555073358F, 0.240222426F, 0.693146974F, 1.0F})
    series = hn::MulAdd(series, f, constant(coefficient));
  const V power = hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::RebindToUnsigned<D>(), biased)));
  return hn::MulAdd(series, power, constant(1));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Div(hn::Set(d, 1), one_plus_decay(d, x)));
}

template <Fn kFn>
void vector_kernel(void* result, const void* const* operands, int64_t count) {
  const auto* from = static_cast<const float*>(operands[0]);
  fill_lanes(static_cast<float*>(result), count, [=](auto d, int64_t at) HWY_ATTR {
    auto x = hn::LoadU(d, from + at);
    if constexpr (kFn == Fn::kExp) x = exponential(d, x);
    if constexpr (kFn == Fn::kSigmoid) x = sigmoid(d, x);
    if constexpr (kFn == Fn::kTanh) x = hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
    if constexpr (kFn == Fn::kSqrt) x = hn::Sqrt(x);
    return x;
  });
}

// Plain loops, which the compiler vectorises for each instruction set.
template <class Function, class Result, class... Operands>
HWY_INLINE void apply(int64_t count, Result* result, const Operands*... operands) {
#pragma GCC ivdep
  for (int64_t at = 0; at < count; ++at) result[at] = Function()(operands[at]...);
}

template <class Function, class Result, class First, class... Others>
void loop_kernel(void* result, const void* const* operands, int64_t count) {
  [&]<size_t... kOthers>(std::index_sequence<kOthers...>) HWY_ATTR {
    apply<Function>(count, static_cast<Result*>(result), static_cast<const First*>(operands[0]),
                    static_cast<const Others*>(operands[1 + kOthers])...);
  }(std::index_sequence_for<Others...>());
}

// The kernel of a lambda.
template <class Function, class Result, class... Operands>
Kernel kernel_of(Result (Function::* /*call*/)(Operands...) const) {
  return loop_kernel<Function, Result, Operands...>;
}

template <class Function>
Kernel loop(Function /*function*/) {
  return kernel_of(&Function::operator());
}

// clang-format off
template <class T>
Kernel ordering_kernel(Fn fn) {
  switch (fn) {
    case Fn::kMin: return loop([](T a, T b) { return std::isnan(b) ? b : std::min(a, b); });
    case Fn::kMax: return loop([](T a, T b) { return std::isnan(b) ? b : std::max(a, b); });
    case Fn::kEqual: return loop([](T a, T b) -> Bool { return a == b; });
    case Fn::kLess: return loop([](T a, T b) -> Bool { return a < b; });
    case Fn::kLessEqual: return loop([](T a, T b) -> Bool { return a <= b; });
    case Fn::kWhere: return loop([](Bool condition, T a, T b) { return condition != 0 ? a : b; });
    default: return nullptr;
  }
}

// Signed integers come here as unsigned ones, which wrap around.
template <class T>
Kernel arithmetic_kernel(Fn fn) {
  switch (fn) {
    case Fn::kNeg: return loop([](T a) { return -a; });
    case Fn::kAdd: return loop([](T a, T b) { return a + b; });
    case Fn::kSub: return loop([](T a, T b) { return a - b; });
    case Fn::kMul: return loop([](T a, T b) { return a * b; });
    default: return nullptr;
  }
}

Kernel float_kernel(Fn fn) {
  switch (fn) {
    case Fn::kExp: return vector_kernel<Fn::kExp>;
    case Fn::kSigmoid: return vector_kernel<Fn::kSigmoid>;
    case Fn::kTanh: return vector_kernel<Fn::kTanh>;
    case Fn::kSqrt: return vector_kernel<Fn::kSqrt>;
    case Fn::kLog: return loop([](float a) { return std::log(a); });
    case Fn::kLog1p: return loop([](float a) { return std::log1p(a); });
    case Fn::kSin: return loop([](float a) { return std::sin(a); });
    case Fn::kCos: return loop([](float a) { return std::cos(a); });
    case Fn::kErf: return loop([](float a) { return std::erf(a); });
    case Fn::kFloor: return loop([](float a) { return std::floor(a); });
    case Fn::kCeil: return loop([](float a) { return std::ceil(a); });
    case Fn::kRound: return loop([](float a) { return std::nearbyint(a); });
    case Fn::kAbs: return loop([](float a) { return std::abs(a); });
    case Fn::kDiv: return loop([](float a, float b) { return a / b; });
    case Fn::kPow: return loop([](float a, float b) { return b == 2 ? a * a : std::pow(a, b); });
    default: return arithmetic_kernel<float>(fn);
  }
}

Kernel logic_kernel(Fn fn) {
  switch (fn) {
    case Fn::kNot: return loop([](Bool a) -> Bool { return a == 0; });
    case Fn::kAnd: return loop([](Bool a, Bool b) -> Bool { return std::min(a, b) != 0; });
    case Fn::kOr: return loop([](Bool a, Bool b) -> Bool { return (a | b) != 0; });
    default: return nullptr;
  }
}

Kernel pointwise(Fn fn, DType dtype) {
  const auto either = [](Kernel a, Kernel b) { return a != nullptr ? a : b; };
  switch (dtype) {
    case DType::kF32: return either(float_kernel(fn), ordering_kernel<float>(fn));
    case DType::kI32: return either(arithmetic_kernel<uint32_t>(fn), ordering_kernel<int32_t>(fn));
    case DType::kI64: return either(arithmetic_kernel<uint64_t>(fn), ordering_kernel<int64_t>(fn));
    case DType::kBool: return logic_kernel(fn);
    default: return nullptr;
  }
}

template <class From, class To>
Kernel conversion() {
  return loop([](From x) -> To {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(x)) return 0;
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
      if (x <= static_cast<From>(Limits::min())) return Limits::min();
    }
    return static_cast<To>(x);
  });
}

template <class From>
Kernel conversion_from(DType to) {
  switch (to) {
    case DType::kBool: return loop([](From x) -> Bool { return x != 0; });
    case DType::kI8: return conversion<From, int8_t>();
    case DType::kU8: return conversion<From, uint8_t>();
    case DType::kI32: return conversion<From, int32_t>();
    case DType::kI64: return conversion<From, int64_t>();
    case DType::kF32: return conversion<From, float>();
    default: return nullptr;
  }
}

Kernel convert(DType from, DType to) {
  if (from == DType::kF32 && to == DType::kF16) return loop([](float x) { return float_to_f16(x); });
  if (from == DType::kF32 && to == DType::kBF16) return loop([](float x) { return float_to_bf16(x); });
  if (from == DType::kF16 && to == DType::kF32) return loop([](uint16_t x) { return f16_to_float(x); });
  if (from == DType::kBF16 && to == DType::kF32) return loop([](uint16_t x) { return bf16_to_float(x); });
  switch (from) {
    case DType::kBool:
    case DType::kU8: return conversion_from<uint8_t>(to);
    case DType::kI8: return conversion_from<int8_t>(to);
    case DType::kI32: return conversion_from<int32_t>(to);
    case DType::kI64: return conversion_from<int64_t>(to);
    case DType::kF32: return conversion_from<float>(to);
    default: return nullptr;
  }
}
// clang-format on

void add_bias(float* sums, const float* bias, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows * columns; row += columns) {
    fill_lanes(sums + row, columns, [=](auto d, int64_t at) HWY_ATTR {
      return hn::Add(hn::LoadU(d, sums + row + at), hn::LoadU(d, bias + at));
    });
  }
}

void add_rows(double* totals, const float* x, int64_t rows, int64_t columns) {
  // A single column is folded into several, so that no addition waits for the one before.
  constexpr int64_t kFolds = 16;
  if (columns == 1 && rows >= 2 * kFolds) {
    std::array<double, kFolds> folds{};
    add_rows(folds.data(), x, rows / kFolds, kFolds);
    *totals = std::accumulate(folds.begin(), folds.end(), *totals);
    x += rows / kFolds * kFolds;
    rows %= kFolds;
  }
  for (int64_t row = 0; row < rows; ++row, x += columns) {
    for (int64_t at = 0; at < columns; ++at) totals[at] += x[at];
  }
}

// Both transforms are separable: the same sums down the columns, and then along the rows.
HWY_INLINE std::array<float, 4> spread(float a, float b, float c, float d) {
  return {a - c, b + c, c - b, b - d};
}
HWY_INLINE std::array<float, 2> collect(float a, float b, float c, float d) { return {a + b + c, b - c - d}; }

void spread_tile(const float* const* pixels, float* planes, int64_t spacing, int64_t channels) {
#pragma GCC ivdep
  for (int64_t at = 0; at < channels; ++at) {
    std::array<std::array<float, 4>, 4> columns;
#pragma GCC unroll 4
    for (int x = 0; x < 4; ++x) {
      columns[x] = spread(pixels[x][at], pixels[4 + x][at], pixels[8 + x][at], pixels[12 + x][at]);
    }
#pragma GCC unroll 16
    for (int plane = 0; plane < 16; ++plane) {
      const int y = plane / 4;
      planes[(plane * spacing) + at] =
          spread(columns[0][y], columns[1][y], columns[2][y], columns[3][y])[plane % 4];
    }
  }
}

void collect_tile(const float* planes, int64_t spacing, float* const* pixels, int64_t channels) {
#pragma GCC ivdep
  for (int64_t at = 0; at < channels; ++at) {
    std::array<std::array<float, 2>, 4> columns;
#pragma GCC unroll 4
    for (int x = 0; x < 4; ++x) {
      const float* top = planes + (x * spacing) + at;
      columns[x] = collect(top[0], top[4 * spacing], top[8 * spacing], top[12 * spacing]);
    }
#pragma GCC unroll 4
    for (int pixel = 0; pixel < 4; ++pixel) {
      const int y = pixel / 2;
      pixels[pixel][at] = collect(columns[0][y], columns[1][y], columns[2][y], columns[3][y])[pixel % 2];
    }
  }
}

constexpr Kernels kKernels = {pointwise, convert, add_bias, add_rows, spread_tile, collect_tile};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

// Highway's own dispatch lives in a shared library, without which the driver would not start.
const Kernels& kernels() {
#if HWY_TARGETS & HWY_AVX2
  static const bool use_avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                               __builtin_cpu_supports("bmi2") && !switch_on("CPU_BASELINE");
  if (use_avx2) return N_AVX2::kKernels;
#endif
  return HWY_STATIC_DISPATCH(kKernels);
}

}  // namespace dg::cpu
#endif
