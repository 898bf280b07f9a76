#pragma once

#include "ir/module.hpp"

namespace dg {

// Throws InternalError unless every value and symbol is defined once and before its use, and every
// instruction has the types and symbols that inferring it again gives.
void verify(const Module& module);

}  // namespace dg
