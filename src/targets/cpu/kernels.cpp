#include "targets/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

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

// Calls `step` with each whole vector of floats below `count`, and then with each single one that is left.
template <class Step>
HWY_INLINE void for_lanes(int64_t count, const Step& step) {
  const hn::ScalableTag<float> whole;
  const auto lanes = static_cast<int64_t>(hn::Lanes(whole));
  int64_t at = 0;
  for (; at + lanes <= count; at += lanes) step(whole, at);
  for (; at < count; ++at) step(hn::CappedTag<float, 1>(), at);
}

// Highway's own is undefined for NaN and beyond these limits.
template <class D, class V>
HWY_INLINE V exponential(D d, V x) {
  const V limit = hn::Set(d, 104);
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(d, hn::Clamp(x, hn::Neg(limit), limit)));
}

template <class D, class V>
HWY_INLINE V sigmoid(D d, V x) {
  return hn::Div(hn::Set(d, 1), hn::Add(hn::Set(d, 1), exponential(d, hn::Neg(x))));
}

template <Fn kFn>
void vector_kernel(void* result, const void* const* operands, int64_t count) {
  const auto* from = static_cast<const float*>(operands[0]);
  for_lanes(count, [=](auto d, int64_t at) HWY_ATTR {
    auto x = hn::LoadU(d, from + at);
    if constexpr (kFn == Fn::kExp) x = exponential(d, x);
    if constexpr (kFn == Fn::kSigmoid) x = sigmoid(d, x);
    if constexpr (kFn == Fn::kTanh) x = hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, x));
    if constexpr (kFn == Fn::kSqrt) x = hn::Sqrt(x);
    hn::StoreU(x, d, static_cast<float*>(result) + at);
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

// Comparisons, unlike the processor's minimum and maximum, let NaN through.
template <class D, class V>
HWY_INLINE V activate(D d, V x, Epilogue::Activation activation, float alpha, float beta) {
  const auto unless = [&](auto replace, V other) HWY_ATTR { return hn::IfThenElse(replace, other, x); };
  switch (activation) {
    case Epilogue::Activation::kNone:
      break;
    case Epilogue::Activation::kRelu:
      return unless(hn::Lt(x, hn::Zero(d)), hn::Zero(d));
    case Epilogue::Activation::kClip:
      x = unless(hn::Lt(x, hn::Set(d, alpha)), hn::Set(d, alpha));
      return unless(hn::Gt(x, hn::Set(d, beta)), hn::Set(d, beta));
    case Epilogue::Activation::kLeakyRelu:
      return unless(hn::Lt(x, hn::Zero(d)), hn::Mul(x, hn::Set(d, alpha)));
    case Epilogue::Activation::kSigmoid:
      return sigmoid(d, x);
    case Epilogue::Activation::kSilu:
      return hn::Mul(x, sigmoid(d, x));
  }
  return x;
}

void finish(float* sums, const float* bias, const float* residual, int64_t rows, int64_t columns,
            const Epilogue& epilogue) {
  const Epilogue::Activation activation = epilogue.activation;
  const auto alpha = static_cast<float>(epilogue.alpha);
  const auto beta = static_cast<float>(epilogue.beta);
  for (int64_t row = 0; row < rows * columns; row += columns) {
    for_lanes(columns, [=](auto d, int64_t at) HWY_ATTR {
      auto x = hn::LoadU(d, sums + row + at);
      if (bias != nullptr) x = hn::Add(x, hn::LoadU(d, bias + at));
      if (residual != nullptr) x = hn::Add(x, hn::LoadU(d, residual + row + at));
      hn::StoreU(activate(d, x, activation, alpha, beta), d, sums + row + at);
    });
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

constexpr Kernels kKernels = {pointwise, convert, finish, spread_tile, collect_tile};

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
