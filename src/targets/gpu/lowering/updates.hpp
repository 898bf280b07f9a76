#pragma once

#include <vector>

#include "ir/module.hpp"

namespace dg::gpu {

// An output of a fused module that scatters make of a copy of an input, which has no other reader.
struct UpdatedInput {
  size_t input, output;  // by position
  Value copy;
};

std::vector<UpdatedInput> find_updated_inputs(const Module& module);

}  // namespace dg::gpu
