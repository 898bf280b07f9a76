#pragma once

#include "kernels/block.hpp"
#include "kernels/parts.hpp"
#include "kernels/rank.hpp"
#include "kernels/reducers.hpp"
#include "kernels/tiles.hpp"

// A stable sort of rows by the whole device, from the lowest digit up. A pass is two launches: one counts the
// digits in each part of a row, and one moves the keys. No block waits for another.
namespace dgk {

// Rises in the order wanted.
template <bool Largest, class T>
DG_DEVICE auto sort_key(T element) {
  constexpr int kUnusedBits = kSame<T, f16> ? 13 : kSame<T, bf16> ? 16 : 0;
  const auto bits = ordered_bits(element) >> kUnusedBits;
  return Largest ? ~bits : bits;
}

// The inverse. Where several elements have one key, `read_again()` gives the right one.
template <bool Largest, class T, class Key, class Read>
DG_DEVICE T element_of_key(Key key, Read read_again) {
  constexpr Key kSign = Key(1) << (8 * sizeof(Key) - 1);
  const Key bits = Largest ? ~key : key;
  if constexpr (kIsHalf<T>) {
    return read_again();
  } else if constexpr (kIsFloat<T>) {
    if (bits == kSign || bits == ~Key(0)) return read_again();
    return bit_cast<T>(Key((bits & kSign) != 0 ? bits ^ kSign : ~bits));
  } else {
    return T(kIsSigned<T> ? bits ^ kSign : bits);
  }
}

template <class Key>
class RadixSort {
  static constexpr int kThreads = sort_tiles(sizeof(Key)).threads, kItems = sort_tiles(sizeof(Key)).items;
  static constexpr int kMostParts = sort_tiles(sizeof(Key)).most_parts;
  static constexpr int kTile = kThreads * kItems, kWaves = kThreads / kWaveSize;

 public:
  // Rows are shorter than 2^32. `range` is two words of the table: the greatest key, and the complement of
  // the least. Passes beyond the bits in which those differ end at once.
  DG_DEVICE RadixSort(i64 rows, i64 length, i64* range)
      : rows_(rows),
        parts_(Parts::of(rows, length, kTile, kMostParts)),
        range_(reinterpret_cast<u64*>(range)) {}

  // Stores the keys, finds their range, and counts for the first pass.
  template <class Source>
  DG_DEVICE void start(Source source, Span<Key> keys, Span<u32> counts) const {
    Extremes own = {0, 0};
    count_digits(counts, source, [&](i64 offset, Key key) {
      keys[offset] = key;
      own = own + Extremes{key, ~key};
      return u32(key) % kDigits;
    });
    own = block_reduce<kThreads>(own, Join());
    if (thread_id() != 0) return;
    atomic_max(&range_[0], own.most);
    atomic_max(&range_[1], own.complement_of_least);
  }

  DG_DEVICE void count(int pass, Span<const Key> keys, Span<u32> counts) const {
    const Digit digit = digit_of(pass);
    if (pass > digit.last_pass) return;
    count_digits(
        counts, [&](i64 row, i64 at) { return keys[row * parts_.length + at]; },
        [&](i64 /*offset*/, Key key) { return digit(key); });
  }

  // The last pass calls `emit(row, place, key, position)` in place of storing.
  template <class Emit>
  DG_DEVICE void move(int pass, Span<const u32> counts, Span<const Key> keys, Span<const u32> positions,
                      Span<Key> new_keys, Span<u32> new_positions, Emit emit) const {
    const Digit digit = digit_of(pass);
    if (pass > digit.last_pass) return;
    Stage& stage = shared_stage();
    parts_.for_each(rows_, [&](i64 row, i64 part) {
      const i64 origin = row * parts_.length;
      u32 next = first_place(counts, row, part);
      for (i64 tile = parts_.first(part); tile < parts_.end(part); tile += kTile) {
        const u32 count = least<i64>(parts_.end(part) - tile, kTile);
        Key own_keys[kItems];
        u32 own_positions[kItems], digits[kItems], places[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) {
          const i64 at = tile + least(in_tile(i), count - 1);
          own_keys[i] = keys[origin + at];
          own_positions[i] = pass == 0 ? u32(at) : positions[origin + at];
        }
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) digits[i] = in_tile(i) < count ? digit(own_keys[i]) : kDigits - 1;
        place_in_tile(digits, places, next);
        // Sorted in shared memory first, so that keys with one digit are written together.
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) {
          stage.keys[places[i]] = own_keys[i];
          stage.positions[places[i]] = own_positions[i];
        }
        sync_block();
        DG_NO_UNROLL
        for (u32 at = thread_id(); at < count; at += kThreads) {
          const Key key = stage.keys[at];
          const u32 place = at + stage.distances[digit(key)];
          if (pass == digit.last_pass) {
            emit(row, place, key, stage.positions[at]);
          } else {
            new_keys[origin + place] = key;
            new_positions[origin + place] = stage.positions[at];
          }
        }
      }
    });
  }

 private:
  struct Extremes {
    Key most, complement_of_least;

    DG_DEVICE Extremes operator+(const Extremes& other) const {
      return {greatest(most, other.most), greatest(complement_of_least, other.complement_of_least)};
    }
  };

  struct Digit {
    Key base;  // it leaves the first digit as it is, since that is counted before the range is known
    int shift;
    int last_pass;

    DG_DEVICE u32 operator()(Key key) const { return u32((key - base) >> shift) % kDigits; }
  };

  struct Stage {
    Key keys[kTile];
    u32 positions[kTile];
    u16 seen[kWaves][kDigits];
    u32 distances[kDigits];  // from a place in the tile to that in the row
  };

  DG_DEVICE static Stage& shared_stage() {
    DG_SHARED Stage stage;
    return stage;
  }

  // A wave has a run of the tile, so that the order of waves, items and lanes is that of the keys.
  DG_DEVICE static u32 in_tile(int item) {
    return (thread_id() / kWaveSize * kItems + item) * kWaveSize + lane_id();
  }

  DG_DEVICE Digit digit_of(int pass) const {
    const Key base = ~Key(range_[1]) / kDigits * kDigits;
    const int bits = parts_.length == 0 ? 0 : bit_width(u64(Key(Key(range_[0]) - base)));
    return {base, pass * kDigitBits, greatest(bits - 1, 0) / kDigitBits};
  }

  template <class Source, class Visit>
  DG_DEVICE void count_digits(Span<u32> counts, Source source, Visit digit_at) const {
    DG_SHARED u32 bins[kDigits];
    parts_.for_each(rows_, [&](i64 row, i64 part) {
      if (thread_id() < kDigits) bins[thread_id()] = 0;
      sync_block();
      const i64 end = parts_.end(part);
      for (i64 first = parts_.first(part) + thread_id(); first < end; first += kTile) {
        Key keys[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) keys[i] = source(row, least(first + i * kThreads, end - 1));
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) {
          const i64 at = first + i * kThreads;
          if (at < end) atomic_add(&bins[digit_at(row * parts_.length + at, keys[i])], 1);
        }
      }
      sync_block();
      if (thread_id() < kDigits)
        counts[(row * parts_.count + part) * kDigits + thread_id()] = bins[thread_id()];
    });
  }

  // Where the part's first key goes whose digit is the thread's number.
  DG_DEVICE u32 first_place(Span<const u32> counts, i64 row, i64 part) const {
    constexpr int kWidth = 4, kAcross = kDigits / kWidth, kAlong = kThreads / kAcross, kInFlight = 8;
    DG_SHARED u32 earlier[kDigits], all[kDigits];
    if (thread_id() < kDigits) earlier[thread_id()] = all[thread_id()] = 0;
    sync_block();
    const u32 digit = thread_id() % kAcross * kWidth, count = parts_.count;
    u32 own_earlier[kWidth] = {}, own_all[kWidth] = {};
    for (u32 first = thread_id() / kAcross; first < count; first += kAlong * kInFlight) {
      Vec<u32, kWidth> loaded[kInFlight] = {};
      DG_UNROLL
      for (int i = 0; i < kInFlight; ++i) {
        const u32 other = first + i * kAlong;
        if (other < count) loaded[i] = counts.template load<kWidth>((row * count + other) * kDigits + digit);
      }
      DG_UNROLL
      for (int i = 0; i < kInFlight * kWidth; ++i) {
        const u32 more = loaded[i / kWidth].v[i % kWidth];
        own_all[i % kWidth] += more;
        own_earlier[i % kWidth] += first + i / kWidth * kAlong < u32(part) ? more : 0;
      }
    }
    DG_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      atomic_add(&earlier[digit + i], own_earlier[i]);
      atomic_add(&all[digit + i], own_all[i]);
    }
    sync_block();
    const bool has_digit = thread_id() < kDigits;
    const u32 in_earlier_parts = has_digit ? earlier[thread_id()] : 0;
    u32 total = 0;
    return in_earlier_parts +
           block_exclusive_scan<kThreads>(has_digit ? all[thread_id()] : 0, 0U, Join(), total);
  }

  DG_DEVICE static Lanes lanes_with(u32 digit) {
    Lanes same = ~Lanes(0);
    DG_UNROLL
    for (int bit = 0; bit < kDigitBits; ++bit) {
      const bool is_set = (digit >> bit & 1) != 0;
      const Lanes votes = ballot(is_set);
      same &= is_set ? votes : ~votes;
    }
    return same;
  }

  // Also sets the stage's distances, and moves `next` past this tile's keys.
  DG_DEVICE static void place_in_tile(const u32 (&digits)[kItems], u32 (&places)[kItems], u32& next) {
    Stage& stage = shared_stage();
    u16* const seen = stage.seen[thread_id() / kWaveSize];
    for (u32 digit = lane_id(); digit < kDigits; digit += kWaveSize) seen[digit] = 0;
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) {
      const Lanes same = lanes_with(digits[i]);
      sync_wave();
      places[i] = seen[digits[i]] + pop_count(Lanes(same & lower_lanes()));
      sync_wave();
      if (same >> lane_id() == 1) seen[digits[i]] = u16(places[i] + 1);
    }
    sync_block();
    const u32 digit = thread_id();
    u32 count = 0, total = 0;
    if (digit < kDigits) {
      DG_UNROLL
      for (int wave = 0; wave < kWaves; ++wave) count += stage.seen[wave][digit];
    }
    u32 first = block_exclusive_scan<kThreads>(count, 0U, Join(), total);
    if (digit < kDigits) {
      stage.distances[digit] = next - first;
      next += count;
      DG_UNROLL
      for (int wave = 0; wave < kWaves; ++wave) {
        const u32 in_wave = stage.seen[wave][digit];
        stage.seen[wave][digit] = u16(first);
        first += in_wave;
      }
    }
    sync_block();
    DG_UNROLL
    for (int i = 0; i < kItems; ++i) places[i] += seen[digits[i]];
  }

  i64 rows_;
  Parts parts_;
  u64* range_;
};

}  // namespace dgk
