#pragma once

#include <optional>

#include "ir/module.hpp"

namespace dg {

// Throws InternalError unless every value and symbol is defined once and before its use, and every
// instruction has the types and symbols that inferring it again gives.
void verify(const Module& module, const std::vector<Dim>& outer_sizes = {});

// An input size that is not a whole size of any parameter, and so could never get a value.
std::optional<Dim> unbound_input_size(const Module& module);

}  // namespace dg
