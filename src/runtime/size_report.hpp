#pragma once

#include "ir/dim_values.hpp"
#include "runtime/target.hpp"

namespace dg {

// For a target that has just defined the symbol on the host, and so knows every size that came before it.
SizeReport report_size(const Instruction& instruction, const Dim& symbol, const SizeValues& sizes);

}  // namespace dg
