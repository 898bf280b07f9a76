#include "targets/cpu/fold_kernels.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <type_traits>

#include "targets/cpu/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fold_kernels.cpp"
#include <hwy/foreach_target.h>

// This must come after it.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

template <Reduction kKind, class T>
HWY_INLINE T combined(T total, T x) {
  if constexpr (kKind == Reduction::kSum) return total + x;
  if constexpr (kKind == Reduction::kProduct) return total * x;
  const T extreme = kKind == Reduction::kMin ? std::min(total, x) : std::max(total, x);
  return std::isnan(x) ? x : extreme;
}

template <Reduction kKind, class Total, class T>
HWY_INLINE void fold_row(Total* HWY_RESTRICT totals, const T* HWY_RESTRICT x, int64_t columns) {
  for (int64_t at = 0; at < columns; ++at) totals[at] = combined<kKind, Total>(totals[at], x[at]);
}

#if HWY_TARGET != HWY_SCALAR
namespace hn = hwy::HWY_NAMESPACE;

// The rows of a softmax or a norm are short, and the compiler would add up their lanes through memory.
HWY_INLINE double sum_of_floats(const float* x, int64_t count) {
  const hn::ScalableTag<double> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto at_offset = [&](int64_t at) HWY_ATTR {
    return hn::PromoteTo(d, hn::LoadU(hn::Rebind<float, decltype(d)>(), x + at));
  };
  std::array sums = {at_offset(0), at_offset(lanes), at_offset(2 * lanes), at_offset(3 * lanes)};
  int64_t at = 4 * lanes;
  for (; at + (4 * lanes) <= count; at += 4 * lanes) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < 4; ++i) sums[i] = hn::Add(sums[i], at_offset(at + (i * lanes)));
  }
  auto all = hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3]));
  for (; at + lanes <= count; at += lanes) all = hn::Add(all, at_offset(at));
  double total = hn::GetLane(hn::SumOfLanes(d, all));
  for (; at < count; ++at) total += x[at];
  return total;
}

// The last two vectors may overlap those before.
template <Reduction kKind>
HWY_INLINE float extreme_of_floats(const float* x, int64_t count) {
  const hn::ScalableTag<float> d;
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto better = [](auto a, auto b)
                          HWY_ATTR { return kKind == Reduction::kMin ? hn::Min(a, b) : hn::Max(a, b); };
  auto best = hn::LoadU(d, x);
  auto nans = hn::FirstN(d, 0);
  for (int64_t next = 0; next < count; next += 2 * lanes) {
    const int64_t at = std::min(next, count - (2 * lanes));
    const auto a = hn::LoadU(d, x + at);
    const auto b = hn::LoadU(d, x + at + lanes);
    best = better(best, better(a, b));
    nans = hn::Or(nans, hn::Or(hn::IsNaN(a), hn::IsNaN(b)));
  }
  if (!hn::AllFalse(d, nans)) return *std::find_if(x, x + count, [](float y) { return std::isnan(y); });
  return hn::GetLane(kKind == Reduction::kMin ? hn::MinOfLanes(d, best) : hn::MaxOfLanes(d, best));
}
#endif

// Of at least kFoldLanes elements, in that many lanes, so that no step waits for the one before.
template <Reduction kKind, class Total, class T>
HWY_INLINE Total fold_column(const T* x, int64_t rows) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<T, float> && kKind == Reduction::kSum) return sum_of_floats(x, rows);
  if constexpr (std::is_same_v<T, float> && kKind >= Reduction::kMin)
    return extreme_of_floats<kKind>(x, rows);
#endif
  std::array<Total, kFoldLanes> lanes;
  for (int64_t lane = 0; lane < kFoldLanes; ++lane) lanes[lane] = x[lane];
  int64_t at = kFoldLanes;
  for (; at + kFoldLanes <= rows; at += kFoldLanes) {
#pragma GCC unroll 8
    for (int64_t lane = 0; lane < kFoldLanes; ++lane)
      lanes[lane] = combined<kKind, Total>(lanes[lane], x[at + lane]);
  }
  fold_row<kKind>(lanes.data(), x + at, rows - at);
#pragma GCC unroll 5
  for (int64_t half = kFoldLanes / 2; half > 0; half /= 2) {
    for (int64_t lane = 0; lane < half; ++lane)
      lanes[lane] = combined<kKind>(lanes[lane], lanes[half + lane]);
  }
  return lanes[0];
}

template <Reduction kKind, class Total, class T>
void fold(void* into, const void* elements, Stack stack) {
  constexpr int64_t kFewColumns = 16;
  const int64_t columns = stack.columns;
  auto* totals = static_cast<Total*>(into);
  const auto* x = static_cast<const T*>(elements);
  for (int64_t group = 0; group < stack.groups; ++group, totals += columns, x += stack.rows * columns) {
    if (columns == 1 && stack.rows >= kFoldLanes) {
      *totals = combined<kKind>(*totals, fold_column<kKind, Total>(x, stack.rows));
      continue;
    }
    int64_t row = 0;
    // Several short rows are taken as one.
    if (columns < kFewColumns && stack.rows >= 4 * kFewColumns) {
      std::array<Total, kFewColumns * kFewColumns> wide;
      std::copy_n(x, kFewColumns * columns, wide.begin());
      for (row = kFewColumns; row + kFewColumns <= stack.rows; row += kFewColumns)
        fold_row<kKind>(wide.data(), x + (row * columns), kFewColumns * columns);
      for (int64_t part = 0; part < kFewColumns; ++part)
        fold_row<kKind>(totals, wide.data() + (part * columns), columns);
    }
    for (; row < stack.rows; ++row) fold_row<kKind>(totals, x + (row * columns), columns);
  }
}

// The first NaN beats all others.
template <Reduction kKind, class T>
HWY_INLINE bool beats(T x, T leader) {
  return !(kKind == Reduction::kMin ? x >= leader : x <= leader) && !std::isnan(leader);
}

template <Reduction kKind, class T>
void contest(void* into, int64_t* HWY_RESTRICT rows, const void* elements, Stack stack, int64_t first_row) {
  const int64_t columns = stack.columns;
  auto* HWY_RESTRICT leaders = static_cast<T*>(into);
  const auto* HWY_RESTRICT x = static_cast<const T*>(elements);
  for (int64_t group = 0; group < stack.groups; ++group, leaders += columns, rows += columns) {
    if (columns == 1 && stack.rows >= kFoldLanes) {
      const T best = fold_column<kKind, T>(x, stack.rows);
      if (beats<kKind>(best, *leaders)) {
        *leaders = best;
        *rows = first_row +
                (std::find_if(x, x + stack.rows, [=](T y) { return y == best || std::isnan(y); }) - x);
      }
      x += stack.rows;
      continue;
    }
    for (int64_t row = first_row; row < first_row + stack.rows; ++row, x += columns) {
      for (int64_t at = 0; at < columns; ++at) {
        // A mask, since the compiler makes no vector loop of a conditional store.
        rows[at] += (row - rows[at]) & -static_cast<int64_t>(beats<kKind>(x[at], leaders[at]));
        leaders[at] = combined<kKind>(leaders[at], x[at]);
      }
    }
  }
}

// Signed integers come to sums as unsigned ones, which wrap around.
template <class T, class Total, class Summand>
Fold fold_of(Reduction kind) {
  return std::array<Fold, 4>{fold<Reduction::kSum, Total, Summand>, fold<Reduction::kProduct, Total, Summand>,
                             fold<Reduction::kMin, T, T>, fold<Reduction::kMax, T, T>}
      .at(static_cast<size_t>(kind));
}

Fold find_fold(Reduction kind, DType dtype) {
  if (dtype == DType::kF32) return fold_of<float, double, float>(kind);
  if (dtype == DType::kF64) return fold_of<double, double, double>(kind);
  if (dtype == DType::kI32) return fold_of<int32_t, uint32_t, uint32_t>(kind);
  if (dtype == DType::kI64) return fold_of<int64_t, uint64_t, uint64_t>(kind);
  if ((dtype != DType::kBool && dtype != DType::kU8) || kind < Reduction::kMin) return nullptr;
  return kind == Reduction::kMin ? fold<Reduction::kMin, uint8_t, uint8_t>
                                 : fold<Reduction::kMax, uint8_t, uint8_t>;
}

template <class T>
Contest contest_of(Reduction kind) {
  return kind == Reduction::kArgMin ? contest<Reduction::kMin, T> : contest<Reduction::kMax, T>;
}

Contest find_contest(Reduction kind, DType dtype) {
  if (dtype == DType::kF32) return contest_of<float>(kind);
  if (dtype == DType::kI32) return contest_of<int32_t>(kind);
  return dtype == DType::kI64 ? contest_of<int64_t>(kind) : nullptr;
}

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

Fold fold_kernel(Reduction kind, DType dtype) {
  return kind < Reduction::kArgMin ? DG_FOR_THIS_PROCESSOR(find_fold)(kind, dtype) : nullptr;
}

Contest contest_kernel(Reduction kind, DType dtype) {
  return kind >= Reduction::kArgMin ? DG_FOR_THIS_PROCESSOR(find_contest)(kind, dtype) : nullptr;
}

}  // namespace dg::cpu
#endif
