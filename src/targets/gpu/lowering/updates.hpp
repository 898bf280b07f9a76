#pragma once

#include <vector>

#include "ir/module.hpp"

namespace dg::gpu {

// An output of a fused module that is made of an input which has no other reader: by scatters into a copy of
// it, by a choice between its elements and others, or by appending to it.
struct UpdatedInput {
  size_t input, output;  // by position
  Value made;            // by the loop that reads the input
  Dim fits;              // as in an Update
};

std::vector<UpdatedInput> find_updated_inputs(const Module& module);

// A `where` of a region, which leaves a parameter's elements at their coordinates wherever its mask has one
// value.
struct MaskedUpdate {
  Values path;  // from its operand to the parameter
  bool kept_if;
};

std::vector<MaskedUpdate> masked_updates(Value choice);

}  // namespace dg::gpu
