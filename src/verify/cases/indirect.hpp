#pragma once

#include <span>
#include <vector>

#include "ir/module.hpp"

// The indirect form of a case. Each input is stored transposed and with a margin, and is cut to size by
// slices; each input size becomes one that the target has to read from a further input.
namespace dg::cases {

Module indirect_module(const Module& direct);

// From the inputs of `direct` and the values of its input sizes.
std::vector<Tensor> indirect_inputs(const Module& direct, const Extents& sizes,
                                    std::span<const Tensor> inputs);

}  // namespace dg::cases
