#include "targets/gpu/devices/devices.hpp"

#include <iostream>

#include "base/error.hpp"
#include "commands.hpp"
#include "engine/targets.hpp"

namespace dg::driver {

ExitStatus devices_command(const CommandLine& /*line*/) {
  for (const gpu::BackendStatus& status : gpu::survey_backends()) {
    if (status.devices.empty()) std::cout << status.backend << ": none; " << status.problem << '\n';
    for (const gpu::DeviceInfo& device : status.devices) {
      std::cout << status.backend << ' ' << device.ordinal << ": " << device.name << ", "
                << device.compute_units << " compute units, " << (device.memory_bytes >> 20) << " MiB; "
                << device.versions << '\n';
    }
  }
  std::cout << "Default target: " << open_target("auto").target->description() << '\n';
  return kDone;
}

}  // namespace dg::driver
