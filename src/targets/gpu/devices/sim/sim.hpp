#pragma once

#include <memory>

#include "targets/gpu/device/device.hpp"

// The simulator: kernels compiled for the host, run one thread at a time, and checked as they run.
namespace dg::gpu::sim {

std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture);
std::shared_ptr<Device> make_device(const Architecture& architecture);

}  // namespace dg::gpu::sim
