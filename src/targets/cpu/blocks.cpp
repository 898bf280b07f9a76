#include "targets/cpu/blocks.hpp"

#include <array>
#include <bit>
#include <cstring>

#include "targets/cpu/instruction_sets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "blocks.cpp"
#include <hwy/foreach_target.h>

// This must come after it.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace dg::cpu::HWY_NAMESPACE {
namespace {

// A row of at least four elements, in pieces of fixed size, of which the last may overlap the one before.
template <class Word, class Write>
HWY_INLINE void in_overlapping_pieces(int64_t count, const Write& write) {
  const auto cover = [&](auto piece) HWY_ATTR {
    for (int64_t at = 0; at < count - piece; at += piece) write(at, piece);
    write(count - piece, piece);
  };
  constexpr int64_t kLong = 32 / sizeof(Word);
  count >= kLong ? cover(std::integral_constant<int64_t, kLong>())
                 : cover(std::integral_constant<int64_t, 4>());
}

template <class Word>
HWY_INLINE void copy_row(Word* HWY_RESTRICT to, const Word* HWY_RESTRICT from, int64_t count,
                         int64_t stride) {
  if (count >= 4 && stride == 0) {
    const Word word = *from;
    in_overlapping_pieces<Word>(count, [=](int64_t at, auto piece) HWY_ATTR {
      for (int64_t i = 0; i < piece; ++i) to[at + i] = word;
    });
  } else if (count > 64 && stride == 1) {
    std::memcpy(to, from, count * sizeof(Word));
  } else if (count >= 4 && stride == 1) {
    in_overlapping_pieces<Word>(count, [=](int64_t at, auto piece) HWY_ATTR {
      std::memcpy(to + at, from + at, piece * sizeof(Word));
    });
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

template <int64_t kCount, class Word>
void copy_short_rows(Word* HWY_RESTRICT to, int64_t pitch, const Word* HWY_RESTRICT from, Block block) {
  for (int64_t row = 0; row < block.repeats; ++row, to += pitch, from += block.step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount; ++i) to[i] = from[i * block.stride];
  }
}

using Quad = uint32_t __attribute__((vector_size(16)));

HWY_INLINE std::array<Quad, 2> interleaved(Quad a, Quad b) {
  return {Quad{a[0], b[0], a[1], b[1]}, Quad{a[2], b[2], a[3], b[3]}};
}

// Squares of four by four, of which the last in each direction may overlap the one before.
void transpose(uint32_t* to, int64_t pitch, const uint32_t* from, Block block) {
  for (int64_t next_row = 0; next_row < block.repeats; next_row += 4) {
    const int64_t row = std::min(next_row, block.repeats - 4);
    for (int64_t next = 0; next < block.count; next += 4) {
      const int64_t column = std::min(next, block.count - 4);
      const auto load = [&](int64_t i) HWY_ATTR {
        Quad quad;
        std::memcpy(&quad, from + ((column + i) * block.stride) + row, sizeof quad);
        return quad;
      };
      const auto store = [&](int64_t i, Quad quad)
                             HWY_ATTR { std::memcpy(to + ((row + i) * pitch) + column, &quad, sizeof quad); };
      const std::array<Quad, 2> even = interleaved(load(0), load(2));
      const std::array<Quad, 2> odd = interleaved(load(1), load(3));
      const std::array<Quad, 2> upper = interleaved(even[0], odd[0]);
      const std::array<Quad, 2> lower = interleaved(even[1], odd[1]);
      store(0, upper[0]);
      store(1, upper[1]);
      store(2, lower[0]);
      store(3, lower[1]);
    }
  }
}

template <class Word>
void copy_words(void* into, int64_t pitch, const void* array, Block block) {
  auto* to = static_cast<Word*>(into);
  const Word* from = static_cast<const Word*>(array) + block.start;
  if (block.count == 1) return copy_short_rows<1>(to, pitch, from, block);
  if (block.count == 2) return copy_short_rows<2>(to, pitch, from, block);
  if (block.count == 3) return copy_short_rows<3>(to, pitch, from, block);
  if constexpr (sizeof(Word) == 4) {
    if (block.step == 1 && block.repeats >= 4 && block.count >= 4 && block.stride != 0)
      return transpose(to, pitch, from, block);
  }
  if (block.count == 4 && block.stride > 0) return copy_short_rows<4>(to, pitch, from, block);
  for (int64_t row = 0; row < block.repeats; ++row)
    copy_row(to + (row * pitch), from + (row * block.step), block.count, block.stride);
}

template <class Word>
void pick_words(void* into, const void* array, Block block, Picks picks) {
  auto* HWY_RESTRICT to = static_cast<Word*>(into);
  const auto* from = static_cast<const Word*>(array);
  for (int64_t row = 0; row < block.repeats; ++row, to += block.count) {
    const int64_t start = block.start + (row * block.step);
    const int64_t index = row * picks.step;
    if (picks.stride == 0) {
      copy_row(to, from + (start + picks.offset(index)), block.count, block.stride);
    } else if (block.stride == 0 && picks.stride == 1 && picks.row_size == 1) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < block.count; ++i) to[i] = from[start + picks.offset(index + i)];
    } else {
      for (int64_t i = 0; i < block.count; ++i)
        to[i] = from[start + (i * block.stride) + picks.offset(index + (i * picks.stride))];
    }
  }
}

constexpr std::array kCopies = {copy_words<uint8_t>, copy_words<uint16_t>, copy_words<uint32_t>,
                                copy_words<uint64_t>};
constexpr std::array kPicks = {pick_words<uint8_t>, pick_words<uint16_t>, pick_words<uint32_t>,
                               pick_words<uint64_t>};

}  // namespace
}  // namespace dg::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace dg::cpu {

void copy_block(void* to, int64_t pitch, const void* array, const Block& block, size_t width) {
  DG_FOR_THIS_PROCESSOR(kCopies)[std::countr_zero(width)](to, pitch, array, block);
}

void copy_picked(void* to, const void* array, const Block& block, const Picks& picks, size_t width) {
  DG_FOR_THIS_PROCESSOR(kPicks)[std::countr_zero(width)](to, array, block, picks);
}

}  // namespace dg::cpu
#endif
