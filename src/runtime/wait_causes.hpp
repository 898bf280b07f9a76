#pragma once

#include <string>
#include <vector>

#include "runtime/schedule.hpp"

namespace dg {

// For each stage, why the host waits for it before it goes on. Empty for one that it does not wait for.
std::vector<std::string> wait_causes(const StagedModule& staged);

}  // namespace dg
