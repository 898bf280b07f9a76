#include "targets/gpu/devices/devices.hpp"

#include <map>
#include <mutex>

#include "base/error.hpp"
#include "targets/gpu/device/architectures.hpp"
#include "targets/gpu/devices/sim/sim.hpp"

namespace dg::gpu {

std::vector<BackendStatus> survey_backends() { return {}; }
bool gpu_present() { return false; }
std::shared_ptr<Device> open_gpu(int ordinal) { throw DeviceError() << "there is no GPU " << ordinal; }

std::shared_ptr<Device> open_simulator(const std::string& architecture) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<Device>> opened;
  const Architecture& found = find_architecture(architecture.empty() ? "gfx90a" : architecture);
  const std::scoped_lock lock(mutex);
  std::shared_ptr<Device>& device = opened[found.name];
  if (!device) device = sim::make_device(found);
  return device;
}

std::shared_ptr<const Compiler> open_compiler(const std::string& architecture) {
  throw DeviceError() << "there is no compiler for " << find_architecture(architecture).name;
}

}  // namespace dg::gpu
