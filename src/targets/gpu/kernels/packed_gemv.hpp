#pragma once

#include "kernels/shared_sums.hpp"

namespace dgk {

// A code as a float, times a power of two that the other operand makes up for. It stays where it lies in its
// word, and so needs no shift or conversion: below 2^24 a float's bits are a multiple of the least subnormal
// number, and above 2^23 its lowest bits are a whole number. The first saves a subtraction, but only f16 can
// be scaled so far, and only NVIDIA's GPUs never flush such numbers.
template <class T, int Bits>
struct PlacedCode {
  static constexpr bool kIsSubnormal = DG_CUDA && kSame<T, f16>;
  static constexpr f32 kBefore = kIsSubnormal ? 0x1p100F : 1, kAfter = kIsSubnormal ? 0x1p49F : 1;

  int shift, place;

  DG_DEVICE explicit PlacedCode(int bit)
      : shift(kIsSubnormal ? (bit + Bits > 24 ? 8 : 0) : bit / 16 * 16), place(bit - shift) {}
  DG_DEVICE f32 factor() const { return kBefore / f32(1 << place); }
  DG_DEVICE f32 of(u32 word) const {
    const u32 bits = word >> shift & ((1U << Bits) - 1) << place;
    return kIsSubnormal ? bit_cast<f32>(bits) : bit_cast<f32>(bits | 0x4b000000) - 0x1p23F;
  }
};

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
  using Placed = PlacedCode<T, Bits>;
  share_sums<Threads, Lanes>(problem, [&](f32* sums, Index row, Index filter, Index lane) {
    const Index first_x = problem.x_origin(0) + row * problem.x.step;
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
          const Placed placed(i * Bits % 32);
          const f32 given = widen(x.v[i % kLoad]), scaled = given * placed.factor();
          total += given;
          DG_UNROLL
          for (int f = 0; f < kFilters; ++f)
            products[f] = multiply_add(placed.of(codes[u][f].v[i / kPerWord]), scaled, products[f]);
        }
        DG_UNROLL
        for (int f = 0; f < kFilters; ++f) {
          const f32 centered = multiply_add(-step[u][f].v[1], total, products[f] * Placed::kAfter);
          sums[f] = multiply_add(centered, step[u][f].v[0], sums[f]);
        }
      }
    }
  });
}

}  // namespace dgk
