#pragma once

#include <memory>

#include "runtime/target.hpp"

namespace dg {

// Runs each instruction's reference evaluation in order: slow, and the oracle for the other targets.
std::shared_ptr<Target> make_ref_target();

}  // namespace dg
