#pragma once

#include "runtime/target.hpp"

namespace dg {

// The options, with an observer that prints each step if the TRACE_EVAL switch asks for that.
RunOptions with_tracing(RunOptions options);

}  // namespace dg
