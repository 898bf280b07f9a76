#pragma once

#include <algorithm>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "targets/cpu/reader.hpp"

namespace dg::cpu {

// The best keys so far. The order is total, so the outcome does not depend on how the work was divided.
class Ranking {
 public:
  Ranking(DType dtype, int64_t limit, bool largest,
          std::pmr::memory_resource* memory = std::pmr::get_default_resource())
      : dtype_(dtype), limit_(limit), flip_(largest ? ~0ULL : 0), entries_(memory), positions_(memory) {}

  // For so many keys. Blocks that are all held at once can all be recycled.
  void reserve(int64_t count) {
    entries_.reserve(std::min(count, 2 * (limit_ + 1)));
    positions_.reserve(std::min(count, limit_));
  }
  // Positions must rise from call to call.
  void add(const Positions& at, const void* keys);
  void merge(const Ranking& other);
  // Ends the adding.
  void sort();
  // These two follow it, and give the best first. Some keys are read again from `source`.
  void write_keys(Reader& source, std::byte* to);
  // Valid until the next call. The ranking is then empty again.
  std::span<const int64_t> take_positions();

 private:
  struct Entry {
    bool operator<(const Entry& other) const {
      return rank < other.rank || (rank == other.rank && position < other.position);
    }

    uint64_t rank;  // the lowest is the best
    int64_t position;
  };

  template <class Ordinal>
  void add_ordinals(const Positions& at, const Ordinal& ordinal);
  void insert(Entry entry);
  void trim();
  template <auto kKey>
  void radix_sort();
  bool restore_key(uint64_t rank, std::byte* to) const;

  DType dtype_;
  int64_t limit_;
  uint64_t flip_;
  std::pmr::vector<Entry> entries_;
  std::optional<uint64_t> cut_;  // later keys must be better than this
  std::pmr::vector<int64_t> positions_;
  Positions unknown_;
};

}  // namespace dg::cpu
