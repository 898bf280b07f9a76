#pragma once

#include <memory>
#include <optional>

#include "targets/gpu/device/device.hpp"

// NVIDIA's GPUs, through the driver API and NVRTC. Each throws DeviceError with what is missing.
namespace dg::gpu::cuda {

int count_devices();
DeviceInfo describe_device(int ordinal);
std::shared_ptr<Device> make_device(int ordinal);

// A driver loads no code from a newer major version than its own.
std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture,
                                              std::optional<int> driver_major = std::nullopt);

}  // namespace dg::gpu::cuda
