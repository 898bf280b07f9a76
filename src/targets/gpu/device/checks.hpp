#pragma once

#include <string>

#include "targets/gpu/device/device.hpp"
#include "targets/gpu/kernels/platform/fault.hpp"

// What every device rejects or reports in the same words.
namespace dg::gpu {

// Throws DeviceError unless the architecture can launch it.
void check_grid(const std::string& kernel, const Grid& grid, const Architecture& architecture);
// Throws InternalError unless each task comes after those it waits for.
void check_order(const std::vector<Task>& tasks);
// Throws InternalError if a task that is being recorded tries `what`.
void check_not_recording(bool recording, const char* what);
// Throws InternalError unless the two are of one size.
void check_copy(DeviceSpan to, DeviceSpan from);

std::string describe(const dgk::platform::Fault& fault);

}  // namespace dg::gpu
