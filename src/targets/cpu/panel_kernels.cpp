#include "targets/cpu/panel_kernels.hpp"

#include <algorithm>
#include <cstring>
#include <type_traits>
#include <utility>

#include "targets/cpu/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "panel_kernels.cpp"
#include <hwy/foreach_target.h>

// This must come after it.
#include "targets/cpu/vector_math.hpp"

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

// These are the compiler's vectors and not Highway's, whose baseline for x86 has a single lane.
constexpr int64_t kVectorBytes = HWY_TARGET == HWY_AVX3 ? 64 : (HWY_TARGET == HWY_AVX2 ? 32 : 16);
constexpr int64_t kLanes = kVectorBytes / kStepBytes;
using Reals = float __attribute__((vector_size(kVectorBytes)));
using Words = uint32_t __attribute__((vector_size(kVectorBytes)));

// A tile's sums fill three quarters of the registers.
constexpr int64_t kMostVectors = HWY_TARGET == HWY_AVX3 || HWY_ARCH_ARM_A64 ? 4 : 2;
static_assert(kMostVectors * kLanes <= kWidestPanel);
constexpr int64_t kMostRows = 6;
constexpr int64_t kLine = 64;

// Each kind of step has the types of a sum and of a vector of sums.
struct RealStep {
  using Sum = float;
  using Vector = Reals;
  static HWY_INLINE Reals add(Reals sums, Reals x, Reals weights) { return sums + (x * weights); }
};

struct PairStep {
  using Sum = uint32_t;
  using Vector = Words;
  static HWY_INLINE Words add(Words sums, Words x, Words weights) {
#if HWY_TARGET == HWY_AVX3
    return sums + Words(_mm512_madd_epi16(__m512i(x), __m512i(weights)));
#elif HWY_TARGET == HWY_AVX2
    return sums + Words(_mm256_madd_epi16(__m256i(x), __m256i(weights)));
#else
    using Signed = int32_t __attribute__((vector_size(kVectorBytes)));
    const auto high = [](Words pairs) { return Words(Signed(pairs) >> 16); };
    return sums + (high(x) * high(weights)) + (high(x << 16) * high(weights << 16));
#endif
  }
};

#if HWY_TARGET == HWY_AVX3
struct QuadStep {
  using Sum = uint32_t;
  using Vector = Words;
  // The intrinsic would need a copy of this whole file for VNNI.
  static HWY_INLINE Words add(Words sums, Words x, Words weights) {
    asm("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
    return sums;
  }
};
#endif

template <class T>
HWY_INLINE T load(const void* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

// Some steps of a panel, few enough to stay in the cache while all the rows pass over them.
struct Slice {
  const std::byte* x;
  std::span<const int64_t> stretches;
  Panel panel;
  bool is_first;  // or else the sums so far take the place of the bias
  std::byte* sums;
  // The next slice is fetched meanwhile, so many bytes in each step.
  const std::byte* ahead;
  int64_t pace;
};

// So many rows by so many vectors of columns, with all their sums in registers. Few rows wait for memory,
// which is fastest when it is read in several places at once.
template <class Kind, bool kAreFew, int64_t kVectors, int64_t kRows>
HWY_FLATTEN void multiply_tile(Slice& slice, const RowOffsets* rows) {
  using Sum = typename Kind::Sum;
  using Vector = typename Kind::Vector;
  constexpr int64_t kPlaces = 8;
  constexpr int64_t kWidth = kVectors * kVectorBytes;
  Vector sums[kRows][kVectors] = {};  // NOLINT(modernize-avoid-c-arrays): a template drops the vector's size
  const auto add_step = [&](const std::byte* from, const std::byte* weights) HWY_ATTR {
#pragma GCC unroll 6
    for (int64_t row = 0; row < kRows; ++row) {
      const Vector x = load<Sum>(from + rows[row].input) - Vector{};
#pragma GCC unroll 4
      for (int64_t i = 0; i < kVectors; ++i)
        sums[row][i] = Kind::add(sums[row][i], x, load<Vector>(weights + (i * kVectorBytes)));
    }
  };
  if (slice.is_first) {
#pragma GCC unroll 24
    for (int64_t i = 0; i < kRows * kVectors; ++i)
      __builtin_prefetch(slice.sums + (rows[i / kVectors].sums * kStepBytes) + (i % kVectors * kVectorBytes),
                         1);
  }
  const std::byte* weights = slice.panel.weights;
  const std::byte* ahead = slice.ahead;
  const int64_t pace = slice.pace;
  const int64_t steps = slice.panel.steps;
  const int64_t apart = kAreFew ? steps / kPlaces : 0;
  for (const int64_t stretch : slice.stretches) {
    const std::byte* from = slice.x + stretch;
    const std::byte* const end = from + (steps * kStepBytes);
    for (int64_t step = 0; step < apart; ++step) {
      for (int64_t at = step; at < kPlaces * apart; at += apart)
        add_step(from + (at * kStepBytes), weights + (at * kWidth));
    }
    weights += kPlaces * apart * kWidth;
    for (from += kPlaces * apart * kStepBytes; from < end; from += kStepBytes, weights += kWidth) {
      if (!kAreFew) __builtin_prefetch(ahead += pace, 0, 2);
      add_step(from, weights);
    }
  }
  slice.ahead = ahead;
  const bool is_first = slice.is_first;
  const auto* bias = static_cast<const Sum*>(slice.panel.bias);
  auto* const all = reinterpret_cast<Sum*>(slice.sums);
  const int64_t last_lanes = slice.panel.columns - ((kVectors - 1) * kLanes);
#pragma GCC unroll 6
  for (int64_t row = 0; row < kRows; ++row) {
    Sum* to = all + rows[row].sums;
    const Sum* before = is_first ? bias : to;
#pragma GCC unroll 4
    for (int64_t i = 0; i < kVectors; ++i) {
      Vector sum = sums[row][i];
      const int64_t at = i * kLanes;
      if (i + 1 < kVectors || last_lanes == kLanes) {
        if (before != nullptr) sum += load<Vector>(before + at);
        std::memcpy(to + at, &sum, sizeof sum);
        continue;
      }
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
      const hn::ScalableTag<Sum> d;
      const auto used = hn::FirstN(d, last_lanes);
      if (before != nullptr) sum += Vector(hn::MaskedLoad(used, d, before + at).raw);
      hn::BlendedStore(load<hn::Vec<decltype(d)>>(&sum), used, d, to + at);
#else
      for (int64_t lane = 0; lane < last_lanes; ++lane)
        to[at + lane] = before != nullptr ? sum[lane] + before[at + lane] : sum[lane];
#endif
    }
  }
}

using MultiplyTile = void (*)(Slice&, const RowOffsets*);

// By the number of vectors, and then of rows.
template <class Kind, bool kAreFew, int64_t kHeights, size_t... kTiles>
constexpr std::array<MultiplyTile, sizeof...(kTiles)> tiles_of(std::index_sequence<kTiles...> /*tiles*/) {
  return {multiply_tile<Kind, kAreFew, (kTiles / kHeights) + 1, (kTiles % kHeights) + 1>...};
}

template <class Kind, bool kAreFew, int64_t kHeights>
constexpr auto kTiles =
    tiles_of<Kind, kAreFew, kHeights>(std::make_index_sequence<kMostVectors * kHeights>());

template <class Kind>
void multiply_panel(const Rows& rows, const Panel& panel, void* sums) {
  constexpr int64_t kSliceBytes = 32 << 10;
  // A pair's product needs a register of its own.
  constexpr int64_t kHeight = std::is_same_v<Kind, PairStep> && kMostVectors == 2 ? kMostRows - 1 : kMostRows;
  const int64_t count = std::ssize(rows.offsets);
  if (count == 0) return;
  const int64_t vectors = (panel.columns + kLanes - 1) / kLanes;
  const int64_t width = vectors * kVectorBytes;
  Slice slice = {rows.x, rows.stretches, panel, !rows.have_sums, static_cast<std::byte*>(sums)};
  if (rows.are_few)
    return kTiles<Kind, true, kFewRows>[((vectors - 1) * kFewRows) + count - 1](slice, rows.offsets.data());
  // Their heights are even, since a low tile leaves the arithmetic units idle.
  const int64_t tiles = (count + kHeight - 1) / kHeight;
  const int64_t height = count / tiles;
  const int64_t higher = count % tiles;
  const int64_t parts = ((panel.steps * width) + kSliceBytes - 1) / kSliceBytes;
  const int64_t part = (panel.steps + parts - 1) / parts;
  const size_t together = std::max<int64_t>(kSliceBytes / (panel.steps * width), 1);
  slice.pace = std::min((width + tiles - 1) / tiles, kLine);
  for (size_t first = 0; first < rows.stretches.size(); first += together) {
    slice.stretches = rows.stretches.subspan(first, std::min(together, rows.stretches.size() - first));
    for (int64_t step = 0; step < panel.steps; step += part) {
      slice.x = rows.x + (step * kStepBytes);
      slice.panel.steps = std::min(part, panel.steps - step);
      const std::byte* next = slice.panel.weights + (std::ssize(slice.stretches) * slice.panel.steps * width);
      slice.ahead = next;
      const RowOffsets* offsets = rows.offsets.data();
      for (int64_t tile = 0; tile < tiles; ++tile) {
        const int64_t own = height + (tile < higher ? 1 : 0);
        kTiles<Kind, false, kMostRows>[((vectors - 1) * kMostRows) + own - 1](slice, offsets);
        offsets += own;
      }
      slice.panel.weights = next;
      slice.is_first = false;
    }
  }
}

// So many pixels, which share their weights, by so many vectors of channels from `at` on.
template <class T, int64_t kPixels, int64_t kVectors, class D>
HWY_INLINE void multiply_pixels(D d, const Rows& rows, const RowOffsets* pixels, const int64_t* list,
                                const Panel& panel, int64_t at, hn::TFromD<D>* sums) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  const auto widened = [&](const std::byte* from, int64_t vector) HWY_ATTR {
    const T* elements = reinterpret_cast<const T*>(from) + at + (vector * lanes);
    if constexpr (std::is_integral_v<T>) {
      return hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, D>(), elements));
    } else {
      return hn::LoadU(d, elements);
    }
  };
  const auto* bias = static_cast<const hn::TFromD<D>*>(panel.bias);
  std::array<hn::Vec<D>, kPixels * kVectors> totals;
#pragma GCC unroll 8
  for (int64_t i = 0; i < kPixels * kVectors; ++i) {
    const auto* before = rows.have_sums ? sums + pixels[i / kVectors].sums : bias;
    totals[i] = before != nullptr ? hn::LoadU(d, before + at + (i % kVectors * lanes)) : hn::Zero(d);
  }
  const int64_t taps = list != nullptr ? *list : std::ssize(rows.stretches);
  for (int64_t number = 0; number < taps; ++number) {
    const int64_t tap = list != nullptr ? list[1 + number] : number;
    const std::byte* weights = panel.weights + (tap * panel.columns * sizeof(T));
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPixels * kVectors; ++i) {
      const auto x = widened(rows.x + (pixels[i / kVectors].input + rows.stretches[tap]), i % kVectors);
      const auto weight = widened(weights, i % kVectors);
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
      if constexpr (std::is_integral_v<T>) {
        // A product of pairs, one of which ends with 0, is twice as fast as that of whole words.
        const hn::Repartition<T, D> halves;
        auto unused = hn::Zero(d);
        totals[i] = hn::ReorderWidenMulAccumulate(d, hn::BitCast(halves, x),
                                                  hn::BitCast(halves, hn::And(weight, hn::Set(d, 0xffff))),
                                                  totals[i], unused);
        continue;
      }
#endif
      totals[i] = hn::Add(totals[i], hn::Mul(x, weight));
    }
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < kPixels * kVectors; ++i)
    hn::StoreU(totals[i], d, sums + pixels[i / kVectors].sums + at + (i % kVectors * lanes));
}

template <class T, class Sum>
void multiply_channels(const Rows& given, const Panel& given_panel, void* into) {
  // Copies, which no store can change.
  const Rows rows = given;
  const Panel panel = given_panel;
  auto* sums = static_cast<Sum*>(into);
  const hn::ScalableTag<Sum> full;
  const auto take = [&](auto pixels, const RowOffsets* first, auto taps) HWY_ATTR {
    constexpr int64_t kPixels = decltype(pixels)::value;
    constexpr int64_t kVectors = kPixels == 1 ? kMostVectors : 2;
    const auto step = static_cast<int64_t>(kVectors * hn::Lanes(full));
    int64_t at = 0;
    for (; at + step <= panel.columns; at += step)
      multiply_pixels<T, kPixels, kVectors>(full, rows, first, taps, panel, at, sums);
    for_each_vector<Sum>(panel.columns - at, [&](auto d, int64_t more) HWY_ATTR {
      multiply_pixels<T, kPixels, 1>(d, rows, first, taps, panel, at + more, sums);
    });
  };
  const RowOffsets* next = rows.offsets.data();
  const RowOffsets* const end = next + rows.offsets.size();
  const std::integral_constant<int64_t, 1> one;
  const std::integral_constant<int64_t, 4> several;
  for (const int64_t* list = rows.taps; list != nullptr && next < end; list += 1 + *list)
    take(one, next++, list);
  for (; end - next >= several; next += several) take(several, next, nullptr);
  while (next < end) take(one, next++, nullptr);
}

template <int kBits>
const std::byte* widen_codes(const CodedPanel& panel, std::byte* to) {
  using Signed = int32_t __attribute__((vector_size(kVectorBytes)));
  constexpr int kInWord = 32 / kBits;
  constexpr int64_t kAhead = 4096;
  const int64_t width = panel.vectors * kVectorBytes;
  const int64_t words = panel.block / kInWord;
  const std::byte* from = panel.blocks;
  for (int64_t blocks = panel.steps / panel.block; blocks > 0; --blocks) {
    for (int64_t at = 0; at < width; at += kVectorBytes) {
      const auto scale = load<Reals>(from + at);
      const auto zero = load<Reals>(from + width + at);
      __builtin_prefetch(from + at + kAhead);
      __builtin_prefetch(from + width + at + kAhead);
      for (int64_t word = 0; word < words; ++word) {
        const std::byte* own = from + ((2 + word) * width) + at;
        __builtin_prefetch(own + kAhead);
        const auto codes = load<Words>(own);
#pragma GCC unroll 16
        for (int i = 0; i < kInWord; ++i) {
          const auto code = Signed((codes >> (i * kBits)) & ((1U << kBits) - 1));
          const Reals weight = (__builtin_convertvector(code, Reals) - zero) * scale;
          std::memcpy(to + (((word * kInWord) + i) * width) + at, &weight, sizeof weight);
        }
      }
    }
    from += (2 + words) * width;
    to += words * kInWord * width;
  }
  return from;
}

const std::byte* widen(const CodedPanel& panel, std::byte* to) {
  return panel.bits == 4 ? widen_codes<4>(panel, to)
                         : (panel.bits == 8 ? widen_codes<8> : widen_codes<2>)(panel, to);
}

PanelKernels find_panel_kernels() {
  PanelKernels found = {kLanes,
                        kLanes * kMostVectors,
                        {multiply_panel<RealStep>, multiply_panel<PairStep>},
                        {multiply_channels<float, float>, multiply_channels<int16_t, int32_t>},
                        widen};
#if HWY_TARGET == HWY_AVX3
  if (__builtin_cpu_supports("avx512vnni")) found.multiply.back() = multiply_panel<QuadStep>;
#endif
  return found;
}

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

const PanelKernels& panel_kernels() {
  static const PanelKernels found = DG_FOR_THIS_PROCESSOR(find_panel_kernels)();
  return found;
}

}  // namespace dg::cpu
#endif
