#include "targets/cpu/blocks.hpp"

#include <algorithm>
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

// With a stride that it knows, the compiler makes this of whole vectors and shuffles.
template <int64_t kStride, class Word>
void copy_every(Word* HWY_RESTRICT to, const Word* HWY_RESTRICT from, int64_t count) {
  for (int64_t i = 0; i < count; ++i) to[i] = from[i * kStride];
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
  } else if (count >= 32 && stride >= 2 && stride <= 4) {
    (stride == 2 ? copy_every<2, Word> : (stride == 3 ? copy_every<3, Word> : copy_every<4, Word>))(to, from,
                                                                                                    count);
  } else {
#pragma GCC unroll 4
    for (int64_t i = 0; i < count; ++i) to[i] = from[i * stride];
  }
}

template <int64_t kCount, class Word>
void copy_short_rows(Word* HWY_RESTRICT to, int64_t pitch, const Word* HWY_RESTRICT from, Block block) {
  // Planes to interleave, which the compiler vectorises.
  if (pitch == kCount && block.step == 1) {
    for (int64_t row = 0; row < block.repeats; ++row) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < kCount; ++i) to[(row * kCount) + i] = from[(i * block.stride) + row];
    }
    return;
  }
  for (int64_t row = 0; row < block.repeats; ++row, to += pitch, from += block.step) {
#pragma GCC unroll 4
    for (int64_t i = 0; i < kCount; ++i) to[i] = from[i * block.stride];
  }
}

#if HWY_TARGET != HWY_SCALAR
namespace hn = hwy::HWY_NAMESPACE;

template <class Word>
constexpr int64_t kSide = 16 / sizeof(Word);

// 16 bytes from each of as many rows as fill a vector.
template <class D, class Word>
HWY_INLINE hn::Vec<D> load_pieces(D d, const Word* from, int64_t apart) {
  constexpr auto kPieces = static_cast<int64_t>(hn::MaxLanes(D())) / kSide<Word>;
  if constexpr (kPieces == 1) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_pieces(half, from + (kPieces / 2 * apart), apart),
                       load_pieces(half, from, apart));
  }
}

// In rows of squares of 16 bytes a side, so that each store is a whole vector. The last in each direction may
// overlap the one before.
template <class D, class Word>
void transpose(D d, Word* to, int64_t pitch, const Word* from, Block block) {
  constexpr int64_t kLines = kSide<Word>;
  constexpr auto kLanes = static_cast<int64_t>(hn::MaxLanes(D()));
  if constexpr (kLanes > kLines) {
    if (block.count < kLanes) return transpose(hn::Full128<Word>(), to, pitch, from, block);
  }
  for (int64_t next = 0; next < block.count; next += kLanes) {
    const int64_t column = std::min(next, block.count - kLanes);
    for (int64_t next_row = 0; next_row < block.repeats; next_row += kLines) {
      const int64_t row = std::min(next_row, block.repeats - kLines);
      // Interleaving the two halves of the lines, log2(side) times over, transposes them.
      std::array<std::array<hn::Vec<D>, kLines>, 5> lines;
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLines; ++i)
        lines[0][i] = load_pieces(d, from + ((column + i) * block.stride) + row, kLines * block.stride);
      constexpr int kRounds = std::countr_zero(static_cast<size_t>(kLines));
#pragma GCC unroll 4
      for (int round = 0; round < kRounds; ++round) {
#pragma GCC unroll 8
        for (int64_t i = 0; i < kLines / 2; ++i) {
          lines[round + 1][2 * i] = hn::InterleaveLower(d, lines[round][i], lines[round][i + (kLines / 2)]);
          lines[round + 1][(2 * i) + 1] =
              hn::InterleaveUpper(d, lines[round][i], lines[round][i + (kLines / 2)]);
        }
      }
#pragma GCC unroll 16
      for (int64_t i = 0; i < kLines; ++i) {
        Word* target = to + ((row + i) * pitch) + column;
        hn::StoreU(lines[kRounds][i], d, target);
        // There are more rows than the processor follows by itself.
        __builtin_prefetch(target + (64 / sizeof(Word)), 1);
      }
    }
  }
}
#endif

template <class Word>
void copy_words(void* into, int64_t pitch, const void* array, const Block& given) {
  // Field by field: wider loads would wait for the stores that have just made it.
  const Block block = {given.start, given.count, given.stride, given.repeats, given.step};
  auto* to = static_cast<Word*>(into);
  const Word* from = static_cast<const Word*>(array) + block.start;
  if (block.count == 1) return copy_short_rows<1>(to, pitch, from, block);
  if (block.count == 2) return copy_short_rows<2>(to, pitch, from, block);
  if (block.count == 3) return copy_short_rows<3>(to, pitch, from, block);
#if HWY_TARGET != HWY_SCALAR
  if (block.step == 1 && block.stride != 0 && std::min(block.repeats, block.count) >= kSide<Word>)
    return transpose(hn::CappedTag<Word, 16>(), to, pitch, from, block);
#endif
  if (block.count == 4 && block.stride > 0) return copy_short_rows<4>(to, pitch, from, block);
  for (int64_t row = 0; row < block.repeats; ++row)
    copy_row(to + (row * pitch), from + (row * block.step), block.count, block.stride);
}

constexpr int64_t kPickedTogether = 8;

// All rows take the same columns, as in a resize or a padding. Neighbours are copied together. Of the
// others a few are looked up at a time, of which the last may overlap those before.
template <class Word>
void pick_columns(Word* HWY_RESTRICT to, const Word* HWY_RESTRICT from, const Block& block,
                  const Picks& picks) {
  const auto [start, count, stride, repeats, step] = block;
  for (int64_t next = 0; next < count; next += kPickedTogether) {
    if (stride == 0 && picks.stride == 1 && picks.row_size == 1) {
      const int64_t first = picks.indices[next];
      int64_t length = 1;
      while (next + length < count && first >= 0 && picks.indices[next + length] == first + length) ++length;
      if (length >= kPickedTogether) {
        for (int64_t row = 0; row < repeats; ++row)
          copy_row(to + (row * count) + next, from + (start + first + (row * step)), length, 1);
        next += length - kPickedTogether;
        continue;
      }
    }
    const int64_t column = std::min(next, count - kPickedTogether);
    std::array<int64_t, kPickedTogether> offsets;
#pragma GCC unroll 8
    for (int64_t i = 0; i < kPickedTogether; ++i) {
      offsets[i] = start + ((column + i) * stride) + picks.offset((column + i) * picks.stride);
    }
    for (int64_t row = 0; row < repeats; ++row) {
      Word* target = to + (row * count) + column;
#pragma GCC unroll 8
      for (int64_t i = 0; i < kPickedTogether; ++i) target[i] = from[offsets[i] + (row * step)];
    }
  }
}

HWY_INLINE bool starts_with_neighbours(const Block& block, const Picks& picks) {
  return block.count > 2 * kPickedTogether && picks.stride == 1 &&
         picks.indices[2 * kPickedTogether] == picks.indices[kPickedTogether] + kPickedTogether;
}

template <class Word>
void pick_words(void* into, const void* array, Block block, Picks picks) {
  auto* HWY_RESTRICT to = static_cast<Word*>(into);
  const auto* from = static_cast<const Word*>(array);
  if (picks.step == 0 && picks.stride != 0 && (block.repeats > 1 || starts_with_neighbours(block, picks)) &&
      block.count >= kPickedTogether)
    return pick_columns(to, from, block, picks);
  for (int64_t row = 0; row < block.repeats; ++row, to += block.count) {
    const int64_t start = block.start + (row * block.step);
    const int64_t index = row * picks.step;
    if (picks.stride == 0) {
      copy_row(to, from + (start + picks.offset(index)), block.count, block.stride);
    } else if (block.stride == 0 && picks.stride == 1 && picks.row_size == 1) {
      const int64_t* indices = picks.indices + index;
#pragma GCC unroll 4
      for (int64_t i = 0; i < block.count; ++i) {
        const int64_t at = indices[i];
        to[i] = from[start + (HWY_LIKELY(at >= 0) ? at : at + picks.rows)];
      }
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
  static const auto copies = DG_FOR_THIS_PROCESSOR(kCopies);
  copies[std::countr_zero(width)](to, pitch, array, block);
}

void copy_picked(void* to, const void* array, const Block& block, const Picks& picks, size_t width) {
  DG_FOR_THIS_PROCESSOR(kPicks)[std::countr_zero(width)](to, array, block, picks);
}

}  // namespace dg::cpu
#endif
