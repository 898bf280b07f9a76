#pragma once

#include <memory>

#include "targets/gpu/device/device.hpp"

// AMD's GPUs, through HIP and hipRTC of ROCm 5, 6 or 7. Each throws DeviceError with what is missing.
namespace dg::gpu::hip {

int count_devices();
DeviceInfo describe_device(int ordinal);
std::shared_ptr<Device> make_device(int ordinal);

std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture);

}  // namespace dg::gpu::hip
