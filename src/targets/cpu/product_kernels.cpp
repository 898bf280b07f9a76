#include "targets/cpu/product_kernels.hpp"

#include <algorithm>
#include <array>

#include "targets/cpu/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "product_kernels.cpp"
#include <hwy/foreach_target.h>

// This must come after it.
#include "targets/cpu/vector_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

// So many sums at once, so that no step waits for the one before.
constexpr int64_t kChains = 8;

template <int64_t kColumns>
HWY_INLINE void dot_products(const float* a, const float* b, int64_t k, float* result) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  std::array<hn::Vec<decltype(d)>, kColumns> sums;
  sums.fill(hn::Zero(d));
  int64_t at = 0;
  for (; at + lanes <= k; at += lanes) {
    const auto x = hn::LoadU(d, a + at);
#pragma GCC unroll 8
    for (int64_t i = 0; i < kColumns; ++i) sums[i] = hn::MulAdd(x, hn::LoadU(d, b + (i * k) + at), sums[i]);
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kColumns; ++i) result[i] = hn::GetLane(hn::SumOfLanes(d, sums[i]));
  for (; at < k; ++at) {
    for (int64_t i = 0; i < kColumns; ++i) result[i] += a[at] * b[(i * k) + at];
  }
}

// Takes as many columns as whole steps of that many vectors cover, and returns the first that is left.
template <int64_t kVectors, class D>
HWY_INLINE int64_t weighted_rows(D d, const Product& p, int64_t column, int64_t end) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; column + (kVectors * lanes) <= end; column += kVectors * lanes) {
    for (int64_t row = 0; row < p.m; ++row) {
      std::array<hn::Vec<D>, kVectors> sums;
      sums.fill(hn::Zero(d));
      for (int64_t at = 0; at < p.k; ++at) {
        const auto x = hn::Set(d, p.a[(row * p.k) + at]);
#pragma GCC unroll 8
        for (int64_t i = 0; i < kVectors; ++i)
          sums[i] = hn::MulAdd(x, hn::LoadU(d, p.b + (at * p.n) + column + (i * lanes)), sums[i]);
      }
#pragma GCC unroll 8
      for (int64_t i = 0; i < kVectors; ++i)
        hn::StoreU(sums[i], d, p.result + (row * p.n) + column + (i * lanes));
    }
  }
  return column;
}

void multiply_unpacked(const Product& product, int64_t column, int64_t end) {
  const Product p = product;
  if (!p.transposed_b) {
    column = weighted_rows<kChains>(hn::ScalableTag<float>(), p, column, end);
    column = weighted_rows<2>(hn::ScalableTag<float>(), p, column, end);
    column = weighted_rows<1>(hn::CappedTag<float, 4>(), p, column, end);
    weighted_rows<1>(hn::CappedTag<float, 1>(), p, column, end);
    return;
  }
  while (column < end) {
    const bool is_full = column + kChains <= end;
    for (int64_t row = 0; row < p.m; ++row) {
      float* result = p.result + (row * p.n) + column;
      is_full ? dot_products<kChains>(p.a + (row * p.k), p.b + (column * p.k), p.k, result)
              : dot_products<1>(p.a + (row * p.k), p.b + (column * p.k), p.k, result);
    }
    column += is_full ? kChains : 1;
  }
}

template <class T>
Interval narrow_to(void* into, const int32_t* HWY_RESTRICT x, int64_t count) {
  const auto* end = x + count;
  auto* HWY_RESTRICT to = static_cast<T*>(into);
  int32_t low = 0;
  int32_t high = 0;
  for (; x < end; ++x) {
    low = std::min(low, *x);
    high = std::max(high, *x);
    *to++ = static_cast<T>(*x);
  }
  return {low, high};
}

template <class T>
void shift_to(std::byte* into, const std::byte* x, int64_t count, int32_t shift) {
  auto* to = reinterpret_cast<T*>(into);
#pragma GCC ivdep
  for (int64_t at = 0; at < count; ++at)
    to[at] = static_cast<T>(static_cast<int8_t>(x[at]) + static_cast<T>(shift));
}

uint32_t sum_of_bytes(const std::byte* x, int64_t count) {
  uint32_t total = 0;
  for (int64_t at = 0; at < count; ++at) total += static_cast<uint8_t>(x[at]);
  return total;
}

void add_multiples(uint32_t* HWY_RESTRICT sums, const uint32_t* HWY_RESTRICT x, int64_t count,
                   uint32_t factor) {
  for (int64_t at = 0; at < count; ++at) sums[at] += x[at] * factor;
}

float exponentiate(float* x, int64_t count, float shift) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto replace = [=](auto tag, int64_t at) HWY_ATTR {
    const auto power = exponential(tag, hn::Sub(hn::LoadU(tag, x + at), hn::Set(tag, shift)));
    hn::StoreU(power, tag, x + at);
    return power;
  };
  double total = 0;
  int64_t at = 0;
  while (at + lanes <= count) {
    // Short sums in float stay accurate.
    auto sums = hn::Zero(d);
    for (const int64_t end = std::min(count, at + (64 * lanes)); at + lanes <= end; at += lanes)
      sums = hn::Add(sums, replace(d, at));
    total += hn::GetLane(hn::SumOfLanes(d, sums));
  }
  for (; at + 4 <= count && lanes > 4; at += 4)
    total += hn::GetLane(hn::SumOfLanes(hn::CappedTag<float, 4>(), replace(hn::CappedTag<float, 4>(), at)));
  for (; at < count; ++at) total += hn::GetLane(replace(hn::CappedTag<float, 1>(), at));
  return static_cast<float>(total);
}

void scale(float* x, int64_t count, float factor) {
  for (int64_t at = 0; at < count; ++at) x[at] *= factor;
}

constexpr ProductKernels kProductKernels = {multiply_unpacked, narrow_to<uint8_t>, narrow_to<uint16_t>,
                                            shift_to<uint8_t>, shift_to<uint16_t>, sum_of_bytes,
                                            add_multiples,     exponentiate,       scale};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

const ProductKernels& product_kernels() { return DG_FOR_THIS_PROCESSOR(kProductKernels); }

}  // namespace dg::cpu
#endif
