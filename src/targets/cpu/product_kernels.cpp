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

#if HWY_TARGET == HWY_AVX2
template <class T>
using Lanes = hn::Vec256<SumOf<T>>;

HWY_INLINE Lanes<float> add_step(Lanes<float> sums, const float* x, const float* weights) {
  const hn::Full256<float> d;
  return hn::MulAdd(hn::Set(d, *x), hn::Load(d, weights), sums);
}

// Products of 16 bits are summed straight into 32, so nothing saturates.
HWY_INLINE Lanes<int16_t> add_step(Lanes<int16_t> sums, const int16_t* x, const int16_t* weights) {
  const hn::Full256<int32_t> d;
  const hn::Full256<int16_t> d16;
  int32_t pair = 0;
  std::memcpy(&pair, x, sizeof pair);
  auto unused = hn::Zero(d);  // on x86, the first sum takes both products of a pair
  return hn::ReorderWidenMulAccumulate(d, hn::BitCast(d16, hn::Set(d, pair)), hn::Load(d16, weights), sums,
                                       unused);
}
#else
// Integers wrap around.
template <class T>
using Lanes = std::array<std::conditional_t<std::is_integral_v<T>, uint32_t, T>, kPanelColumns / 2>;

template <class T>
HWY_INLINE Lanes<T> add_step(Lanes<T> sums, const T* x, const T* weights) {
  for (size_t lane = 0; lane < sums.size(); ++lane) {
    for (int64_t i = 0; i < kInStep<T>; ++i) sums[lane] += x[i] * weights[(lane * kInStep<T>)+i];
  }
  return sums;
}
#endif

// So many rows by so many halves of a full panel, with all their sums in registers.
template <int64_t kRows, int64_t kHalves, class T>
void multiply_tile(const T* x, const RowOffsets* rows, std::span<const int64_t> stretches,
                   const Panel<T>& panel, SumOf<T>* to) {
  constexpr int64_t kHalf = kPanelColumns / 2;
  std::array<Lanes<T>, kRows * kHalves> sums;
#pragma GCC unroll 12
  for (Lanes<T>& sum : sums) sum = Lanes<T>();
  const T* weights = panel.weights;
  for (const int64_t stretch : stretches) {
    const T* from = x + stretch;
    for (const T* end = from + (panel.steps * kInStep<T>); from < end; from += kInStep<T>) {
#pragma GCC unroll 12
      for (int64_t i = 0; i < kRows * kHalves; ++i)
        sums[i] =
            add_step(sums[i], from + rows[i / kHalves].input, weights + (i % kHalves * kHalf * kInStep<T>));
      weights += kHalves * kHalf * kInStep<T>;
    }
  }
  std::array<std::array<SumOf<T>, kHalves * kHalf>, kRows> tile;
#pragma GCC unroll 12
  for (int64_t i = 0; i < kRows * kHalves; ++i) {
    const Lanes<T> sum = sums[i];
    std::memcpy(tile[i / kHalves].data() + (i % kHalves * kHalf), &sum, sizeof sum);
  }
  for (int64_t row = 0; row < kRows; ++row) {
    if (panel.used == kHalves * kHalf) {
      std::memcpy(to + rows[row].sums, tile[row].data(), sizeof tile[row]);
    } else {
      std::copy_n(tile[row].begin(), panel.used, to + rows[row].sums);
    }
  }
}

// Tiles of each height in turn take as many rows as they can.
template <int64_t kHalves, int64_t... kHeights, class T>
HWY_INLINE void multiply_tiles(const T* x, std::span<const RowOffsets> rows,
                               std::span<const int64_t> stretches, const Panel<T>& panel, SumOf<T>* sums) {
  const auto take = [&](auto height) HWY_ATTR {
    for (; std::ssize(rows) >= height; rows = rows.subspan(height))
      multiply_tile<height, kHalves>(x, rows.data(), stretches, panel, sums);
  };
  (take(std::integral_constant<int64_t, kHeights>()), ...);
}

template <class T>
void multiply_panel(const T* x, std::span<const RowOffsets> rows, std::span<const int64_t> stretches,
                    Panel<T> panel, SumOf<T>* sums) {
  // The integer step needs a register of its own.
  constexpr int64_t kMostRows = std::is_integral_v<T> ? 5 : 6;
  panel.columns == kPanelColumns ? multiply_tiles<2, kMostRows, 4, 2, 1>(x, rows, stretches, panel, sums)
                                 : multiply_tiles<1, 8, 4, 1>(x, rows, stretches, panel, sums);
}

template <class T>
void multiply_channels(const T* x, std::span<const RowOffsets> rows, std::span<const int64_t> taps,
                       const T* weights, SumOf<T>* sums, int64_t channels) {
  const auto load = [](auto d, const T* from) HWY_ATTR {
    if constexpr (std::is_integral_v<T>) {
      return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, decltype(d)>(), from));
    } else {
      return hn::LoadU(d, from);
    }
  };
  // So many pixels at once share their weights.
  const auto take = [&](auto pixels) HWY_ATTR {
    for (; std::ssize(rows) >= pixels; rows = rows.subspan(pixels)) {
      for_each_vector<SumOf<T>>(channels, [&](auto d, int64_t at) HWY_ATTR {
        std::array<decltype(hn::Zero(d)), decltype(pixels)::value> totals;
        totals.fill(hn::Zero(d));
        for (int64_t tap = 0; tap < std::ssize(taps); ++tap) {
          const auto weight = load(d, weights + (tap * channels) + at);
#pragma GCC unroll 4
          for (size_t i = 0; i < decltype(pixels)::value; ++i)
            totals[i] = hn::Add(totals[i], hn::Mul(weight, load(d, x + at + taps[tap] + rows[i].input)));
        }
#pragma GCC unroll 4
        for (size_t i = 0; i < decltype(pixels)::value; ++i)
          hn::StoreU(totals[i], d, sums + rows[i].sums + at);
      });
    }
  };
  take(std::integral_constant<int64_t, 4>());
  take(std::integral_constant<int64_t, 1>());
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

constexpr ProductKernels kProductKernels = {multiply_unpacked,
                                            narrow,
                                            {multiply_panel<float>, multiply_channels<float>},
                                            {multiply_panel<int16_t>, multiply_channels<int16_t>},
                                            HWY_TARGET == HWY_AVX2,
                                            exponentiate,
                                            scale};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

const ProductKernels& product_kernels() { return DG_FOR_THIS_PROCESSOR(kProductKernels); }

}  // namespace dg::cpu
#endif
