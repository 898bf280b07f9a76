#include "targets/cpu/kernels.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "ir/ops/scalar.hpp"
#include "targets/cpu/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "kernels.cpp"
#include <hwy/foreach_target.h>

// This must come after it.
#include "targets/cpu/vector_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

using Bool = uint8_t;

template <Fn kFn>
void vector_kernel(void* result, const void* const* operands, int64_t count) {
  // The limits of Highway's own functions.
  constexpr float kHuge = std::numeric_limits<float>::max();
  constexpr float kWidestAngle = 39000;
  const auto* from = static_cast<const float*>(operands[0]);
  for_each_vector(count, [=](auto d, int64_t at) HWY_ATTR {
    auto x = hn::LoadU(d, from + at);
    if constexpr (kFn == Fn::kExp) x = exponential(d, x);
    if constexpr (kFn == Fn::kSigmoid) x = sigmoid(d, x);
    if constexpr (kFn == Fn::kTanh) x = hyperbolic_tangent(d, x);
    if constexpr (kFn == Fn::kErf) x = error_function(d, x);
    if constexpr (kFn == Fn::kSqrt) x = hn::Sqrt(x);
    if constexpr (kFn == Fn::kLog) x = within(d, x, 0, kHuge, hn::Log(d, x), std::log);
    if constexpr (kFn == Fn::kLog1p) x = within(d, x, 0, kHuge, hn::Log1p(d, x), std::log1p);
    if constexpr (kFn == Fn::kSin) x = within(d, x, -kWidestAngle, kWidestAngle, hn::Sin(d, x), std::sin);
    if constexpr (kFn == Fn::kCos) x = within(d, x, -kWidestAngle, kWidestAngle, hn::Cos(d, x), std::cos);
    if constexpr (kFn == Fn::kRound) x = rounded(d, x);
    if constexpr (kFn == Fn::kFloor) x = rounded_down(d, x);
    if constexpr (kFn == Fn::kCeil) x = hn::Neg(rounded_down(d, hn::Neg(x)));
    hn::StoreU(x, d, static_cast<float*>(result) + at);
  });
}

// Quantisation ends with this. NaN gives 0.
template <class Byte>
void byte_kernel(void* result, const void* const* operands, int64_t count) {
  const auto* from = static_cast<const float*>(operands[0]);
  for_each_vector(count, [=](auto d, int64_t at) HWY_ATTR {
    using Limits = std::numeric_limits<Byte>;
    const hn::Rebind<Byte, decltype(d)> bytes;
    const auto x = hn::LoadU(d, from + at);
    const auto inside =
        hn::Clamp(hn::IfThenZeroElse(hn::IsNaN(x), x), hn::Set(d, Limits::min()), hn::Set(d, Limits::max()));
#if HWY_TARGET == HWY_AVX3
    // Highway would guard against overflow twice more.
    if constexpr (hn::MaxLanes(decltype(d)()) == 16) {
      return _mm512_mask_cvtepi32_storeu_epi8(static_cast<Byte*>(result) + at, 0xffff,
                                              _mm512_maskz_cvttps_epi32(0xffff, inside.raw));
    }
#endif
    const auto whole = hn::ConvertTo(hn::RebindToSigned<decltype(d)>(), inside);
    hn::StoreU(hn::DemoteTo(bytes, whole), bytes, static_cast<Byte*>(result) + at);
  });
}

// Squares and cubes, as of norms and GELU, need no logarithm.
void power_kernel(void* result, const void* const* operands, int64_t count) {
  const auto* x = static_cast<const float*>(operands[0]);
  const auto* y = static_cast<const float*>(operands[1]);
  auto* to = static_cast<float*>(result);
  const auto by_products = [=](int64_t at) { return x[at] * x[at] * (y[at] == 3 ? x[at] : 1); };
  int32_t others = 0;
  for (int64_t at = 0; at < count; ++at) others |= static_cast<int32_t>(y[at] != 2 && y[at] != 3);
  if (others == 0) {
    for (int64_t at = 0; at < count; ++at) to[at] = by_products(at);
    return;
  }
  for (int64_t at = 0; at < count; ++at)
    to[at] = y[at] == 2 || y[at] == 3 ? by_products(at) : std::pow(x[at], y[at]);
}

template <Fn kFn>
HWY_INLINE void apply_to_row(float* result, const float* x, float value, int64_t count) {
  if constexpr (kFn == Fn::kDiv) {
    if (suits_reciprocal(value)) {
      const float reciprocal = 1 / value;
      return for_each_vector(count, [=](auto d, int64_t at) HWY_ATTR {
        hn::StoreU(quotient(d, hn::LoadU(d, x + at), value, reciprocal), d, result + at);
      });
    }
  }
  for_each_vector(count, [=](auto d, int64_t at) HWY_ATTR {
    auto y = hn::LoadU(d, x + at);
    if constexpr (kFn == Fn::kAdd) y = hn::Add(y, hn::Set(d, value));
    if constexpr (kFn == Fn::kSub) y = hn::Sub(y, hn::Set(d, value));
    if constexpr (kFn == Fn::kMul) y = hn::Mul(y, hn::Set(d, value));
    if constexpr (kFn == Fn::kDiv) y = hn::Div(y, hn::Set(d, value));
    hn::StoreU(y, d, result + at);
  });
}

template <Fn kFn>
void row_kernel(float* result, const float* x, const float* values, int64_t count, int64_t lead,
                int64_t length) {
  for (int64_t at = 0, end = lead; at < count; at = end, end += length)
    apply_to_row<kFn>(result + at, x + at, *values++, std::min(end, count) - at);
}

// Plain loops, which the compiler vectorises for each instruction set.
template <class Function, class Result, class... Operands>
HWY_INLINE void apply(int64_t count, Result* result, const Operands*... operands) {
#pragma GCC ivdep
#pragma GCC unroll 2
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
    default: return nullptr;
  }
}

template <class Word>
Kernel choice_kernel() {
  return loop([](Bool condition, Word a, Word b) { return condition != 0 ? a : b; });
}

// Signed integers come here as unsigned ones, which wrap around.
template <class T>
Kernel arithmetic_kernel(Fn fn) {
  switch (fn) {
    case Fn::kNeg: return loop([](T a) -> T { return -a; });
    case Fn::kAdd: return loop([](T a, T b) -> T { return a + b; });
    case Fn::kSub: return loop([](T a, T b) -> T { return a - b; });
    case Fn::kMul: return loop([](T a, T b) -> T { return a * b; });
    default: return nullptr;
  }
}

template <class T>
Kernel bitwise_kernel(Fn fn) {
  switch (fn) {
    case Fn::kAnd: return loop([](T a, T b) -> T { return a & b; });
    case Fn::kOr: return loop([](T a, T b) -> T { return a | b; });
    case Fn::kXor: return loop([](T a, T b) -> T { return a ^ b; });
    default: return arithmetic_kernel<T>(fn);
  }
}

// Random numbers are made of these.
template <class T>
Kernel unsigned_kernel(Fn fn) {
  switch (fn) {
    case Fn::kShiftLeft: return loop([](T a, T b) -> T { return b < 8 * sizeof(T) ? a << b : 0; });
    case Fn::kShiftRight: return loop([](T a, T b) -> T { return b < 8 * sizeof(T) ? a >> b : 0; });
    default: return bitwise_kernel<T>(fn);
  }
}

// No divisor is 0. The lowest number over -1 would trap.
template <class T, class Unsigned = std::make_unsigned_t<T>>
Kernel signed_kernel(Fn fn) {
  switch (fn) {
    case Fn::kAbs: return loop([](T a) -> T { return a < 0 ? -static_cast<Unsigned>(a) : a; });
    case Fn::kDiv: return loop([](T a, T b) -> T { return b == -1 ? -static_cast<Unsigned>(a) : a / b; });
    case Fn::kRem: return loop([](T a, T b) -> T { return b == -1 ? 0 : a % b; });
    case Fn::kMod: return loop([](T a, T b) -> T {
      const T rest = b == -1 ? 0 : a % b;
      return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
    });
    default: return bitwise_kernel<Unsigned>(fn);
  }
}

template <class T>
Kernel real_kernel(Fn fn) {
  switch (fn) {
    case Fn::kAbs: return loop([](T a) { return std::abs(a); });
    case Fn::kSign: return loop([](T a) { return a > 0 ? 1 : (a < 0 ? -1 : a); });
    case Fn::kDiv: return loop([](T a, T b) { return a / b; });
    default: return arithmetic_kernel<T>(fn);
  }
}

// The rarer functions of f32 are the reference evaluation's, so that they at least can be fused.
template <Fn kFn>
Kernel scalar_kernel() {
  if constexpr (kFn <= Fn::kSign) {
    return loop([](float a) -> float { return apply_to_floats(kFn, a, 0); });
  } else {
    return loop([](float a, float b) -> float { return apply_to_floats(kFn, a, b); });
  }
}

Kernel float_kernel(Fn fn) {
  switch (fn) {
    case Fn::kExp: return vector_kernel<Fn::kExp>;
    case Fn::kSigmoid: return vector_kernel<Fn::kSigmoid>;
    case Fn::kTanh: return vector_kernel<Fn::kTanh>;
    case Fn::kErf: return vector_kernel<Fn::kErf>;
    case Fn::kSqrt: return vector_kernel<Fn::kSqrt>;
    case Fn::kLog: return vector_kernel<Fn::kLog>;
    case Fn::kLog1p: return vector_kernel<Fn::kLog1p>;
    case Fn::kSin: return vector_kernel<Fn::kSin>;
    case Fn::kCos: return vector_kernel<Fn::kCos>;
    case Fn::kFloor: return vector_kernel<Fn::kFloor>;
    case Fn::kCeil: return vector_kernel<Fn::kCeil>;
    case Fn::kRound: return vector_kernel<Fn::kRound>;
    case Fn::kPow: return power_kernel;
    case Fn::kTan: return scalar_kernel<Fn::kTan>();
    case Fn::kAsin: return scalar_kernel<Fn::kAsin>();
    case Fn::kAcos: return scalar_kernel<Fn::kAcos>();
    case Fn::kAtan: return scalar_kernel<Fn::kAtan>();
    case Fn::kRem: return scalar_kernel<Fn::kRem>();
    case Fn::kMod: return scalar_kernel<Fn::kMod>();
    default: return real_kernel<float>(fn);
  }
}

Kernel logic_kernel(Fn fn) {
  switch (fn) {
    case Fn::kNot: return loop([](Bool a) -> Bool { return a == 0; });
    case Fn::kAnd: return loop([](Bool a, Bool b) -> Bool { return std::min(a, b) != 0; });
    case Fn::kOr: return loop([](Bool a, Bool b) -> Bool { return (a | b) != 0; });
    case Fn::kXor: return bitwise_kernel<Bool>(fn);
    default: return nullptr;
  }
}

Kernel pointwise(Fn fn, DType dtype) {
  if (fn == Fn::kWhere) {
    const std::array choices = {choice_kernel<uint8_t>(), choice_kernel<uint16_t>(), choice_kernel<uint32_t>(),
                                choice_kernel<uint64_t>()};
    return choices[std::countr_zero(size_of(dtype))];
  }
  const auto either = [](Kernel a, Kernel b) { return a != nullptr ? a : b; };
  switch (dtype) {
    case DType::kF32: return either(float_kernel(fn), ordering_kernel<float>(fn));
    case DType::kF64: return either(real_kernel<double>(fn), ordering_kernel<double>(fn));
    case DType::kI32: return either(signed_kernel<int32_t>(fn), ordering_kernel<int32_t>(fn));
    case DType::kI64: return either(signed_kernel<int64_t>(fn), ordering_kernel<int64_t>(fn));
    case DType::kI8: return either(bitwise_kernel<uint8_t>(fn), ordering_kernel<int8_t>(fn));
    case DType::kU8: return either(unsigned_kernel<uint8_t>(fn), ordering_kernel<uint8_t>(fn));
    case DType::kU64: return unsigned_kernel<uint64_t>(fn);
    case DType::kBool: return either(logic_kernel(fn), ordering_kernel<Bool>(fn));
    default: return nullptr;
  }
}

RowKernel by_rows(Fn fn) {
  switch (fn) {
    case Fn::kAdd: return row_kernel<Fn::kAdd>;
    case Fn::kSub: return row_kernel<Fn::kSub>;
    case Fn::kMul: return row_kernel<Fn::kMul>;
    case Fn::kDiv: return row_kernel<Fn::kDiv>;
    default: return nullptr;
  }
}

template <class From, class To>
Kernel conversion() {
  return loop([](From x) -> To {
    using Limits = std::numeric_limits<To>;
    if constexpr (!std::is_floating_point_v<From> || std::is_floating_point_v<To>) {
      return static_cast<To>(x);
    } else {
      const From number = std::max<From>(std::isnan(x) ? 0 : x, Limits::min());
      return number >= static_cast<From>(Limits::max()) ? Limits::max() : static_cast<To>(number);
    }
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
    case DType::kU64: return conversion<From, uint64_t>();
    case DType::kF32: return conversion<From, float>();
    case DType::kF64: return conversion<From, double>();
    default: return nullptr;
  }
}

Kernel convert(DType from, DType to) {
  if (from == DType::kF32 && to == DType::kI8) return byte_kernel<int8_t>;
  if (from == DType::kF32 && to == DType::kU8) return byte_kernel<uint8_t>;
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
    case DType::kU64: return conversion_from<uint64_t>(to);
    case DType::kF32: return conversion_from<float>(to);
    case DType::kF64: return conversion_from<double>(to);
    default: return nullptr;
  }
}
// clang-format on

template <class T>
void add_to_rows(const Tensor& sums, const Tensor& bias, int64_t first, int64_t rows) {
  const int64_t columns = bias.count();
  const T* HWY_RESTRICT row = bias.data<T>();
  for (T* HWY_RESTRICT to = sums.data<T>() + (first * columns); rows > 0; --rows, to += columns) {
    for (int64_t at = 0; at < columns; ++at) to[at] += row[at];
  }
}

void add_bias(const Tensor& sums, const Tensor& bias, int64_t first, int64_t rows) {
  (sums.dtype() == DType::kF32 ? add_to_rows<float> : add_to_rows<uint32_t>)(sums, bias, first, rows);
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

constexpr Kernels kKernels = {pointwise, convert, by_rows, add_bias, spread_tile, collect_tile};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

const Kernels& kernels() { return DG_FOR_THIS_PROCESSOR(kKernels); }

}  // namespace dg::cpu
#endif
