#include "targets/gpu/devices/devices.hpp"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "targets/gpu/device/architectures.hpp"
#include "targets/gpu/device/vendor/fork_guard.hpp"
#include "targets/gpu/devices/cuda/cuda.hpp"
#include "targets/gpu/devices/hip/hip.hpp"
#include "targets/gpu/devices/sim/sim.hpp"

namespace dg::gpu {
namespace {

constexpr const char* kDefaultSimulated = "gfx90a";

struct Backend {
  const char* name;
  int (*count_devices)();
  DeviceInfo (*describe_device)(int ordinal);
  std::shared_ptr<Device> (*make_device)(int ordinal);
};

constexpr std::array<Backend, 2> kBackends = {{
    {"cuda", cuda::count_devices, cuda::describe_device, cuda::make_device},
    {"hip", hip::count_devices, hip::describe_device, hip::make_device},
}};

bool is_excluded(const Backend& backend) {
  const std::string chosen = switch_text("GPU_BACKEND");
  if (!chosen.empty() && std::ranges::find(kBackends, chosen, &Backend::name) == kBackends.end()) {
    throw InputError() << "DYNAGRAPH_GPU_BACKEND must be cuda or hip, not '" << chosen << "'";
  }
  return !chosen.empty() && chosen != backend.name;
}

int count_gpus(const Backend& backend) {
  refuse_if_forked();
  const int count = backend.count_devices();
  if (count > 0) note_driver_started();
  return count;
}

// A GPU that cannot be used, such as an old one that drives the screen, does not hide the others.
BackendStatus survey(const Backend& backend) {
  if (is_excluded(backend)) return {backend.name, {}, "excluded by DYNAGRAPH_GPU_BACKEND"};
  BackendStatus status{backend.name};
  for (int ordinal = 0, count = 1; ordinal < count; ++ordinal) {
    try {
      if (ordinal == 0) count = count_gpus(backend);
      if (count == 0) throw DeviceError() << "the driver finds no GPU";
      status.devices.push_back(backend.describe_device(ordinal));
    } catch (const Error& error) {
      status.problem = error.what();
    }
  }
  if (!status.devices.empty()) status.problem.clear();
  return status;
}

struct OpenDevices {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<Device>> by_name;  // null if it failed to open
};

OpenDevices& open_devices() {
  static OpenDevices instance;
  return instance;
}

std::shared_ptr<Device> open_once(const std::string& name,
                                  const std::function<std::shared_ptr<Device>()>& make) {
  const std::scoped_lock lock(open_devices().mutex);
  std::shared_ptr<Device>& device = open_devices().by_name[name];
  if (!device) device = make();
  return device;
}

}  // namespace

std::vector<BackendStatus> survey_backends() {
  std::vector<BackendStatus> statuses;
  for (const Backend& backend : kBackends) statuses.push_back(survey(backend));
  return statuses;
}

bool gpu_present() {
  std::vector<std::string> problems;
  for (const Backend& backend : kBackends) {
    const BackendStatus status = survey(backend);
    if (!status.devices.empty()) return true;
    problems.push_back(cat(backend.name, ": ", status.problem));
  }
  if (switch_on("REQUIRE_GPU"))
    throw InputError() << "DYNAGRAPH_REQUIRE_GPU is set, but no GPU opens (" << join(problems, "; ") << ")";
  return false;
}

std::shared_ptr<Device> open_gpu(int ordinal) {
  refuse_if_forked();
  std::vector<std::string> problems;
  for (const Backend& backend : kBackends) {
    if (is_excluded(backend)) continue;
    try {
      return open_once(cat(backend.name, ordinal), [&] {
        const int count = count_gpus(backend);
        if (ordinal < 0 || ordinal >= count) throw DeviceError() << "the driver finds " << count;
        return backend.make_device(ordinal);
      });
    } catch (const Error& error) {
      problems.push_back(cat(backend.name, ": ", error.what()));
    }
  }
  if (switch_on("REQUIRE_GPU")) gpu_present();
  throw DeviceError() << "there is no GPU " << ordinal << " (" << join(problems, "; ") << ")";
}

std::shared_ptr<Device> open_simulator(const std::string& architecture) {
  const Architecture& found = find_architecture(architecture.empty() ? kDefaultSimulated : architecture);
  return open_once(found.name, [&] { return sim::make_device(found); });
}

void synchronize_open_devices() {
  std::unique_lock lock(open_devices().mutex);
  const auto devices = open_devices().by_name;
  lock.unlock();
  for (const auto& [name, device] : devices) {
    if (device) device->synchronize();
  }
}

std::shared_ptr<const Compiler> open_compiler(const std::string& architecture) {
  const Architecture found = infer_architecture(architecture);
  return found.vendor == Vendor::kNvidia ? cuda::make_compiler(found) : hip::make_compiler(found);
}

}  // namespace dg::gpu
