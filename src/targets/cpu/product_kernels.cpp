#include "targets/cpu/product_kernels.hpp"

#include <algorithm>
#include <array>
#include <cstring>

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

bool narrow(int16_t* HWY_RESTRICT to, const int32_t* HWY_RESTRICT x, int64_t count) {
  uint32_t seen = 0;
  for (int64_t at = 0; at < count; ++at) {
    to[at] = static_cast<int16_t>(x[at]);
    seen |= static_cast<uint32_t>(x[at]) + 0x8000;
  }
  return seen <= 0xffff;
}

using PanelRow = std::array<int32_t, kPanelColumns>;

// Products of 16 bits are summed straight into 32, so nothing saturates.
template <int64_t kRows>
HWY_INLINE void multiply_tile(const int16_t* x, const int64_t* rows, std::span<const Stretch> stretches,
                              const int16_t* panel, std::array<PanelRow, kRows>& tile) {
#if HWY_TARGET == HWY_AVX2
  const hn::Full256<int32_t> d;
  const hn::Full256<int16_t> d16;
  std::array<hn::Vec256<int32_t>, 2 * kRows> sums;
#pragma GCC unroll 12
  for (auto& sum : sums) sum = hn::Zero(d);
  auto unused = hn::Zero(d);  // on x86, the first sum takes both products of a pair
  for (const Stretch stretch : stretches) {
    const int16_t* from = x + stretch.offset;
    for (const int16_t* end = from + (2 * stretch.pairs); from < end; from += 2, panel += 2 * kPanelColumns) {
      const auto left = hn::LoadU(d16, panel);
      const auto right = hn::LoadU(d16, panel + kPanelColumns);
#pragma GCC unroll 6
      for (int64_t row = 0; row < kRows; ++row) {
        int32_t bits = 0;
        std::memcpy(&bits, from + rows[row], sizeof bits);
        const auto pair = hn::BitCast(d16, hn::Set(d, bits));
        sums[2 * row] = hn::ReorderWidenMulAccumulate(d, pair, left, sums[2 * row], unused);
        sums[(2 * row) + 1] = hn::ReorderWidenMulAccumulate(d, pair, right, sums[(2 * row) + 1], unused);
      }
    }
  }
#pragma GCC unroll 12
  for (int64_t i = 0; i < 2 * kRows; ++i) hn::StoreU(sums[i], d, tile[i / 2].data() + (i % 2 * 8));
#else
  tile = {};
  for (const Stretch stretch : stretches) {
    for (int64_t pair = 0; pair < stretch.pairs; ++pair, panel += 2 * kPanelColumns) {
      for (int64_t row = 0; row < kRows; ++row) {
        const int16_t* from = x + rows[row] + stretch.offset + (2 * pair);
        for (int64_t i = 0; i < kPanelColumns; ++i) {
          tile[row][i] += static_cast<uint32_t>(from[0] * panel[2 * i]) +
                          static_cast<uint32_t>(from[1] * panel[(2 * i) + 1]);
        }
      }
    }
  }
#endif
}

void multiply_panel(const int16_t* x, std::span<const int64_t> rows, std::span<const Stretch> stretches,
                    const int16_t* panel, int32_t* sums, int64_t pitch, int64_t columns) {
  int64_t row = 0;
  const auto in_tiles_of = [&](auto height) HWY_ATTR {
    for (; row + height <= std::ssize(rows); row += height) {
      std::array<PanelRow, height> tile;
      multiply_tile<height>(x, rows.data() + row, stretches, panel, tile);
      for (int64_t i = 0; i < height; ++i) {
        int32_t* to = sums + ((row + i) * pitch);
        columns == kPanelColumns ? std::memcpy(to, tile[i].data(), sizeof(PanelRow))
                                 : std::memcpy(to, tile[i].data(), columns * sizeof(int32_t));
      }
    }
  };
  in_tiles_of(std::integral_constant<int64_t, 4>());
  in_tiles_of(std::integral_constant<int64_t, 1>());
}

void multiply_channels(const int16_t* x, std::span<const Stretch> taps, const int16_t* weights, int32_t* sums,
                       int64_t channels) {
  for_each_vector<int32_t>(channels, [=](auto d, int64_t at) HWY_ATTR {
    const hn::Rebind<int16_t, decltype(d)> d16;
    auto sum = hn::Zero(d);
    const int16_t* weight = weights + at;
    for (const Stretch& tap : taps) {
      const auto pixel = hn::PromoteTo(d, hn::LoadU(d16, x + tap.offset + at));
      sum = hn::Add(sum, hn::Mul(pixel, hn::PromoteTo(d, hn::LoadU(d16, weight))));
      weight += channels;
    }
    hn::StoreU(sum, d, sums + at);
  });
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
  for (; at < count; ++at) total += hn::GetLane(replace(hn::CappedTag<float, 1>(), at));
  return static_cast<float>(total);
}

void scale(float* x, int64_t count, float factor) {
  for (int64_t at = 0; at < count; ++at) x[at] *= factor;
}

constexpr ProductKernels kProductKernels = {multiply_unpacked, narrow,       multiply_panel,
                                            multiply_channels, exponentiate, scale};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

const ProductKernels& product_kernels() { return DG_FOR_THIS_PROCESSOR(kProductKernels); }

}  // namespace dg::cpu
#endif
