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

template <class Bits>
constexpr Bits kSign = Bits{1} << ((8 * sizeof(Bits)) - 1);

// Rises with the key. NaN is the largest, and the two zeros are equal.
template <class Bits, class Real>
uint64_t ordinal_of_real(Real key) {
  const Bits flipped = (std::bit_cast<Bits>(key) | kSign<Bits>)^-static_cast<Bits>(key < 0);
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
  if (limit_ == 0) return;
  if (dtype_ == DType::kF32)
    return add_ordinals(
        at, [=](int64_t i) { return ordinal_of_real<uint32_t>(static_cast<const float*>(keys)[i]); });
  if (dtype_ == DType::kI64)
    return add_ordinals(at,
                        [=](int64_t i) { return static_cast<const uint64_t*>(keys)[i] ^ kSign<uint64_t>; });
  const Tensor tile(dtype_, {at.count()}, const_cast<void*>(keys), Memory::kHost);
  add_ordinals(at, [&](int64_t i) {
    if (is_float(dtype_)) return ordinal_of_real<uint64_t>(tile.float_at(i));
    return tile.int_at(i) ^ (is_unsigned(dtype_) ? 0 : kSign<uint64_t>);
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
  std::pmr::vector<Entry> sorted(entries_.size(), entries_.get_allocator());
  std::vector<size_t> starts;
  for (int shift = 0; shift < bits; shift += digit_bits) {
    check_stop();
    const auto digit = [=](const Entry& entry) {
      return ((entry.*kKey - lowest) >> shift) & ((1U << digit_bits) - 1);
    };
    starts.assign(size_t{1} << digit_bits, 0);
    for (const Entry& entry : entries_) ++starts[digit(entry)];
    std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), size_t{0});
    for (const Entry& entry : entries_) {
      const size_t at = starts[digit(entry)]++;
      sorted[at] = entry;
      // There are more streams than the processor follows by itself.
      __builtin_prefetch(&sorted[std::min(at + 4, sorted.size() - 1)], 1, 2);
    }
    entries_.swap(sorted);
  }
}

// A rank tells most keys, which saves a miss of the cache for each. It does not tell a zero's sign, or which
// NaN.
inline bool Ranking::restore_key(uint64_t rank, std::byte* to) const {
  const uint64_t ordinal = rank ^ flip_;
  if (dtype_ == DType::kI64) {
    *reinterpret_cast<uint64_t*>(to) = ordinal ^ kSign<uint64_t>;
    return true;
  }
  const auto low = static_cast<uint32_t>(ordinal);
  if (dtype_ != DType::kF32 || low == kSign<uint32_t> || low == ~0U) return false;
  *reinterpret_cast<float*>(to) = std::bit_cast<float>(low > kSign<uint32_t> ? low ^ kSign<uint32_t> : ~low);
  return true;
}

void Ranking::write_keys(Reader& source, std::byte* to) {
  const size_t width = size_of(dtype_);
  const auto read_unknown = [&](std::byte* end) {
    if (unknown_.count() > 0) source.read_into(unknown_, end - (unknown_.count() * width), width);
    unknown_.clear();
  };
  for (const Entry& entry : entries_) {
    const bool is_known = restore_key(entry.rank, to);
    if (is_known || unknown_.count() == kTile) read_unknown(to);
    if (!is_known) unknown_.add({entry.position, 1});
    to += width;
  }
  read_unknown(to);
}

void Ranking::sort() {
  trim();
  if (entries_.size() < kLeastForRadix) {
    std::sort(entries_.begin(), entries_.end());
  } else {
    radix_sort<&Entry::position>();
    radix_sort<&Entry::rank>();
  }
}

std::span<const int64_t> Ranking::take_positions() {
  positions_.resize(entries_.size());
  std::ranges::transform(entries_, positions_.begin(), &Entry::position);
  entries_.clear();
  cut_.reset();
  return positions_;
}

}  // namespace dg::cpu
