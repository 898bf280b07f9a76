#pragma once

#include <optional>
#include <vector>

#include "targets/cpu/reader.hpp"

namespace dg::cpu {

// The best keys so far. The order is total, so the outcome does not depend on how the work was divided.
class Ranking {
 public:
  Ranking(DType dtype, int64_t limit, bool largest)
      : dtype_(dtype), limit_(limit), flip_(largest ? ~0ULL : 0) {}

  // Positions must rise from call to call.
  void add(const Positions& at, const void* keys);
  void merge(const Ranking& other);
  // Best first, until the next call. The ranking is then empty again.
  const Extents& take_positions();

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

  DType dtype_;
  int64_t limit_;
  uint64_t flip_;
  std::vector<Entry> entries_;
  std::optional<uint64_t> cut_;  // later keys must be better than this
  Extents positions_;
};

}  // namespace dg::cpu
