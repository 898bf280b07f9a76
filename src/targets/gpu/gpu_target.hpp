#pragma once

#include <memory>

#include "runtime/target.hpp"
#include "targets/gpu/device/device.hpp"

namespace dg::gpu {

std::shared_ptr<Target> make_target(std::shared_ptr<Device> device);

// Compiles for a GPU that is not present. Its programs give their artifacts, but cannot make a context.
std::shared_ptr<Target> make_offline_target(std::shared_ptr<const Compiler> compiler);

}  // namespace dg::gpu
