#pragma once

#include "kernels/contraction.hpp"

namespace dgk {

// Products of a few rows with weights of `Bits` bits, which are read packed. `Lanes` threads share each sum,
// and read `Words` words of one block at a time. `steps(filter, block)` gives that block's scale and zero
// point.
template <int Threads, int Lanes, int Bits, int Block, int Words, int Unroll, class Problem, class Steps>
DG_DEVICE void packed_gemv(const Problem& problem, const Steps& steps) {
  using Index = typename Problem::Index;
  using T = typename Problem::Operand;
  constexpr int kFilters = Problem::kWidth, kPerWord = 32 / Bits, kCodes = Words * kPerWord,
                kLoad = 16 / sizeof(T) < kCodes ? 16 / sizeof(T) : kCodes;
  const auto& shape = problem.shape;
  const Span<const u32> words = view_as<const u32>(problem.weights.data);
  const Index runs = shape.filters / kFilters, results = shape.batch * runs;
  // Whole waves take part in the shuffles.
  for_each_item<Threads>((results * Lanes + kWaveSize - 1) / kWaveSize * kWaveSize, [&](Index result) {
    const Index lane = take_digit<Index>(result, Lanes);
    Index row = least(result, results - 1);
    const Index filter = take_digit(row, runs) * kFilters;
    const Index first_x = problem.x_origin(0) + row * problem.x.step;
    f32 sums[kFilters] = {};
    if (lane == 0) problem.add_start(sums, row, filter);
    for (Index start = lane * kCodes; start < shape.channels; start += Unroll * Lanes * kCodes) {
      Vec<u32, Words> codes[Unroll][kFilters];
      Vec<f32, 2> step[Unroll][kFilters];
      DG_UNROLL
      for (int i = 0; i < Unroll * kFilters; ++i) {
        const Index channel = least<Index>(start + i / kFilters * Lanes * kCodes, shape.channels - kCodes);
        const Index own = filter + i % kFilters;
        codes[i / kFilters][i % kFilters] =
            words.template load<Words>(own * (shape.channels / kPerWord) + channel / kPerWord);
        step[i / kFilters][i % kFilters] = steps(own, channel / Block);
      }
      DG_UNROLL
      for (int u = 0; u < Unroll; ++u) {
        const Index channel = start + u * Lanes * kCodes;
        if (channel >= shape.channels) break;
        f32 total = 0, products[kFilters] = {};
        Vec<T, kLoad> x;
        DG_UNROLL
        for (int i = 0; i < kCodes; ++i) {
          if (i % kLoad == 0) x = problem.x.data.template load<kLoad>(first_x + channel + i);
          // Below 2^23 a float's lowest bits are a whole number. A code stays where it lies in its half of
          // the word, and x makes up for that, so no filter needs a shift or a conversion for it.
          const int place = i * Bits % 16;
          const f32 given = widen(x.v[i % kLoad]), scaled = given * (1.0F / f32(1 << place));
          total += given;
          DG_UNROLL
          for (int f = 0; f < kFilters; ++f) {
            const u32 half = codes[u][f].v[i / kPerWord] >> (i * Bits % 32 - place);
            const f32 code = bit_cast<f32>((half & ((1U << Bits) - 1) << place) | 0x4b000000) - 0x1p23F;
            products[f] = multiply_add(code, scaled, products[f]);
          }
        }
        DG_UNROLL
        for (int f = 0; f < kFilters; ++f)
          sums[f] =
              multiply_add(multiply_add(-step[u][f].v[1], total, products[f]), step[u][f].v[0], sums[f]);
      }
    }
    DG_UNROLL
    for (int distance = Lanes / 2; distance > 0; distance /= 2) {
      DG_UNROLL
      for (f32& sum : sums) sum += shuffle_xor(sum, distance);
    }
    if (lane == 0 && result < results) problem.store(row, filter, problem.results(sums, row, filter));
  });
}

}  // namespace dgk
