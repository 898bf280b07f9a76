#pragma once

#include <optional>

#include "fusion/fusion.hpp"
#include "targets/cpu/operations.hpp"

namespace dg::cpu {

const FusionCosts& fusion_costs();

// That of any instruction but a convolution or a product, if it has code of its own here.
std::optional<Operation> own_operation(const Instruction& instruction);

}  // namespace dg::cpu
