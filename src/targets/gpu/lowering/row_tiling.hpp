#pragma once

#include "ir/module.hpp"

namespace dg::gpu {

inline constexpr int64_t kMostRowBlocks = 16384;

// The rows of a reduction: `count` results, each from `length` elements.
struct Rows {
  explicit Rows(const Instruction& reduce);
  Rows(Dim count, Dim length) : count(std::move(count)), length(std::move(length)) {}

  Dim count;
  Dim length;
  bool contiguous = true;  // neighbouring elements lie in one row; otherwise in neighbouring rows
  // Neighbours can be read together in powers of two that divide this, or anywhere in a row that is `whole`.
  Dim run = 1;
  bool whole = false;
};

// What a row fusion asks of a thread.
struct RowWork {
  int64_t widest = 4;       // the most elements worth moving at once
  int64_t held_values = 0;  // tensors whose elements it keeps from one pass to a later one
  int64_t held_bytes = 0;   // of each of their elements, or 0 if those differ
  bool is_heavy = false;    // its code is too long to unroll
};

// How a block's threads are spread over rows and along them.
struct RowTiling {
  RowTiling(const Rows& rows, const RowWork& work, int wave_size, int64_t shared_bytes = 0,
            int cluster_blocks = 1);

  int across() const { return threads / along; }
  // The rows that a thread takes at once, and the elements of each.
  int64_t row_lanes() const { return contiguous ? 1 : width; }
  int64_t element_lanes() const { return contiguous ? width : 1; }
  Dim blocks(const Dim& rows) const;
  // Whether so few blocks would each take so long that a second launch pays.
  bool is_worth_cutting(const Rows& rows, int64_t passes) const;

  bool contiguous;
  int64_t width = 1;
  bool ragged = false;  // rows start anywhere, so single elements lie before and after their vectors
  int threads = 256;
  int along = 1;
  int64_t slots = 1;       // the vectors that a thread takes at once
  bool holds_row = false;  // those are all that it has of a row
  int stash_bytes = 0;     // of shared memory, in which a row that is too long for that waits between passes
  int cluster = 1;         // the blocks that share the threads
  int resident_blocks = 0;

 private:
  bool spread_over_cluster(const Rows& rows, const RowWork& work, int wave_size, int most_blocks);
};

}  // namespace dg::gpu
