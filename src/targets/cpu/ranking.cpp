#include "targets/cpu/ranking.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "base/stop.hpp"

namespace dg::cpu {
namespace {

// So few of the best are kept in order all along.
constexpr int64_t kFewKept = 16;
// From so many on, counting digits is faster than comparing.
constexpr size_t kLeastForRadix = 256;

// Rises with the key. NaN is the largest, and the two zeros are equal.
template <class Bits, class Real>
uint64_t ordinal_of_real(Real key) {
  constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);
  const Bits flipped = (std::bit_cast<Bits>(key) | kSign) ^ -static_cast<Bits>(key < 0);
  return std::isnan(key) ? ~Bits{0} : flipped;
}

}  // namespace

template <class Ordinal>
void Ranking::add_ordinals(const Positions& at, const Ordinal& ordinal) {
  for_each_position(at, [&](int64_t number, int64_t position) {
    const uint64_t rank = ordinal(number) ^ flip_;
    if (!cut_ || rank < *cut_) insert({rank, position});
  });
}

void Ranking::add(const Positions& at, const void* keys) {
  constexpr uint64_t kSign = uint64_t{1} << 63;
  if (limit_ == 0) return;
  if (dtype_ == DType::kF32)
    return add_ordinals(
        at, [=](int64_t i) { return ordinal_of_real<uint32_t>(static_cast<const float*>(keys)[i]); });
  if (dtype_ == DType::kI64)
    return add_ordinals(at, [=](int64_t i) { return static_cast<const uint64_t*>(keys)[i] ^ kSign; });
  const Tensor tile(dtype_, {at.count()}, const_cast<void*>(keys), Memory::kHost);
  add_ordinals(at, [&](int64_t i) {
    if (is_float(dtype_)) return ordinal_of_real<uint64_t>(tile.float_at(i));
    return tile.int_at(i) ^ (is_unsigned(dtype_) ? 0 : kSign);
  });
}

inline void Ranking::insert(Entry entry) {
  if (limit_ > kFewKept) {
    entries_.push_back(entry);
    if (std::ssize(entries_) / 2 > limit_) trim();
    return;
  }
  if (!cut_) entries_.emplace_back();
  size_t at = entries_.size() - 1;
  for (; at > 0 && entry.rank < entries_[at - 1].rank; --at) entries_[at] = entries_[at - 1];
  entries_[at] = entry;
  if (std::ssize(entries_) == limit_) cut_ = entries_.back().rank;
}

void Ranking::merge(const Ranking& other) {
  entries_.insert(entries_.end(), other.entries_.begin(), other.entries_.end());
}

void Ranking::trim() {
  if (std::ssize(entries_) <= limit_) return;
  std::nth_element(entries_.begin(), entries_.begin() + limit_, entries_.end());
  cut_ = entries_[limit_].rank;
  entries_.resize(limit_);
}

// Stable, and over only the bits in which the keys differ.
template <auto kKey>
void Ranking::radix_sort() {
  if (std::ranges::is_sorted(entries_, {}, kKey)) return;
  const auto [low, high] = std::ranges::minmax(entries_, {}, kKey);
  const uint64_t lowest = low.*kKey;
  const int bits = std::bit_width(high.*kKey - lowest);
  const int most_bits = entries_.size() < 4096 ? 8 : 11;
  const int passes = (bits + most_bits - 1) / most_bits;
  const int digit_bits = (bits + passes - 1) / passes;
  std::vector<Entry> sorted(entries_.size());
  std::vector<size_t> starts;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    check_stop();
    const auto digit = [=](const Entry& entry) {
      return ((entry.*kKey - lowest) >> shift) & ((1U << digit_bits) - 1);
    };
    starts.assign(size_t{1} << digit_bits, 0);
    for (const Entry& entry : entries_) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Entry& entry : entries_) sorted[starts[digit(entry)]++] = entry;
    entries_.swap(sorted);
  }
}

const Extents& Ranking::take_positions() {
  trim();
  if (entries_.size() < kLeastForRadix) {
    std::sort(entries_.begin(), entries_.end());
  } else {
    radix_sort<&Entry::position>();
    radix_sort<&Entry::rank>();
  }
  positions_.resize(entries_.size());
  std::ranges::transform(entries_, positions_.begin(), &Entry::position);
  entries_.clear();
  cut_.reset();
  return positions_;
}

}  // namespace dg::cpu
