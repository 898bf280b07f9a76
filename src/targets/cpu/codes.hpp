#pragma once

#include "ir/module.hpp"
#include "targets/cpu/panels.hpp"

// Weights of a few bits, which a product keeps packed.
namespace dg::cpu {

// Whether it is a `dequantize` of constants.
bool is_constant_codes(Value weights);
// Whether it is a product of f32 with such weights, whose blocks lie along the summed axis.
bool reads_codes(const Instruction& instruction);

Codes codes_of(const Instruction& dequantize);

// Evaluates now each `dequantize` of constants that anything else reads, and what only rearranges that.
void widen_other_codes(Module& module);

}  // namespace dg::cpu
