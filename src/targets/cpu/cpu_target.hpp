#pragma once

#include <memory>

#include "runtime/target.hpp"

namespace dg::cpu {

// Whether oneDNN and its OpenMP library can be loaded.
bool available();

// Throws DeviceError, with the loader's reason, unless available().
std::shared_ptr<Target> make_target();

}  // namespace dg::cpu
