#pragma once

#include "ir/ops/reduction.hpp"
#include "targets/cpu/fold_kernels.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {

// Turns each reduction over axes that do not all adjoin into one for each set that does.
void split_reductions(Module& module);

// The total of no elements.
Tensor identity_of(Reduction kind, DType dtype);

// The input of a reduction as [outer, length, inner], and the loops that reduce it. It serves one thread.
class Reducer {
 public:
  static bool serves(const Instruction& reduction);

  Reducer(const Instruction& reduction, const Frame& frame);

  // Reduces whole slices of the outer axis, and stores their results from `to` on.
  void reduce(int64_t first, int64_t end, std::byte* to);

  // The same in parts: of one slice's columns from `column` on, at most a tile's, some rows.
  void start(int64_t results);
  void add_rows(int64_t slice, int64_t column, int64_t first_row, int64_t end_row);
  std::vector<Tensor> totals() const;
  // They are of later rows than all so far.
  void add_totals(const std::vector<Tensor>& later);
  void finish(std::byte* to) const;

 private:
  // From [slices, length, inner] to [length, slices, inner], in which small slices make long loops.
  const void* side_by_side(const void* x, int64_t slices) const;
  void add(const void* x, Stack stack, int64_t first_row);

  Reduction kind_;
  DType dtype_;
  int64_t length_;
  int64_t inner_;
  Fold fold_;
  Contest contest_;
  Tensor identity_;
  Kernel narrow_;  // null if the totals are the results
  std::unique_ptr<Reader> reader_;
  Positions tile_;
  int64_t results_ = 0;
  TileBuffer elements_;
  TileBuffer transposed_;
  TileBuffer totals_;
  TileBuffer rows_;  // of the leaders, for the kArg kinds
};

}  // namespace dg::cpu
