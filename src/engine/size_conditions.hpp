#pragma once

#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg {

// What a module asks of its input sizes, as far as those alone decide it, in the order of its instructions.
class SizeConditions {
 public:
  // With `usual_only`, a window must also fit twice along each axis that is not fixed, and no broadcast may
  // stretch such an axis.
  SizeConditions(const Module& module, bool usual_only);

  size_t count() const { return conditions_.size(); }
  // The number of conditions that hold before the first that does not. `sizes` binds all the input sizes.
  size_t count_met(SizeValues sizes) const;
  // The input sizes that a condition depends on.
  const DimSet& sources(size_t condition) const { return conditions_[condition].sources; }

 private:
  struct Condition {
    Dim holds;
    DimSet sources;
    size_t arithmetic = 0;  // how much of it comes before
  };

  std::vector<const Instruction*> arithmetic_;  // works out further sizes, as for a Resize by float scales
  std::vector<Condition> conditions_;
};

}  // namespace dg
