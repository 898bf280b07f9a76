#pragma once

#include <vector>

#include "targets/gpu/lowering/row_tiling.hpp"

namespace dg::gpu {

// One walk along a row.
struct RowPass {
  std::vector<const Instruction*> reductions;
  std::vector<size_t> stores;  // the results of the region that it writes
  Values keeps;                // what later passes use again, if the row is held in registers
};

// The order in which a row fusion's region is computed.
struct RowPasses {
  explicit RowPasses(const Module& region);

  // For a row that is held: stores get passes of their own, so that no load waits behind one. With room to
  // spare, all that needs no reduction is loaded in the first pass.
  std::vector<RowPass> held(bool loads_early) const;

  // What the results of a row combine with its totals, one element of each.
  Values row_operands() const;

  std::vector<RowPass> passes;
  std::vector<size_t> row_results;  // those with one element for each row
  RowWork work;

 private:
  const Module& region_;
};

}  // namespace dg::gpu
