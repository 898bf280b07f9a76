#include "provider/devices.hpp"

#include <utility>

#include "base/switches.hpp"
#include "targets/gpu/devices/devices.hpp"

namespace dg::provider {
namespace {

// PCI's. By these numbers onnxruntime tells that a caller's "cuda" tensor is in our memory.
constexpr uint32_t kNvidiaId = 0x10DE, kAmdId = 0x1002;

OfferedDevice offered_gpu(std::string target, std::string description, int id, bool nvidia,
                          std::function<std::shared_ptr<gpu::Device>()> open) {
  const uint32_t vendor_id = nvidia ? kNvidiaId : kAmdId;
  Ort::MemoryInfo info(nvidia ? "Cuda" : "Hip", OrtMemoryInfoDeviceType_GPU, vendor_id, id,
                       OrtDeviceMemoryType_DEFAULT, 0, OrtDeviceAllocator);
  return {.target = std::move(target),
          .description = std::move(description),
          .id = id,
          .vendor = nvidia ? "NVIDIA" : "AMD",
          .vendor_id = vendor_id,
          .memory = std::make_unique<DeviceMemory>(std::move(info), std::move(open))};
}

OfferedDevice listed_device(const std::string& name, int id) {
  if (name == "cpu") return {.target = name, .description = "the host", .id = id};
  if (name != "sim" && !name.starts_with("sim:"))
    throw InputError() << "DYNAGRAPH_PROVIDER_DEVICES takes cpu, sim and sim:ARCH, not '" << name << "'";
  const auto open = [name] { return gpu::open_simulator(name == "sim" ? "" : name.substr(4)); };
  const std::shared_ptr<gpu::Device> device = open();
  return offered_gpu(name, device->info().name, id,
                     device->compiler()->architecture().vendor == gpu::Vendor::kNvidia, open);
}

}  // namespace

std::vector<OfferedDevice> offered_devices() {
  std::vector<OfferedDevice> devices;
  for (const std::string& name : switch_list("PROVIDER_DEVICES"))
    devices.push_back(listed_device(name, static_cast<int>(devices.size())));
  if (!devices.empty()) return devices;

  // onnxruntime's own search misses GPUs in containers, so the drivers are asked.
  for (const gpu::BackendStatus& backend : gpu::survey_backends()) {
    for (const gpu::DeviceInfo& info : backend.devices) {
      devices.push_back(offered_gpu(cat("gpu:", info.ordinal), info.name, info.ordinal,
                                    info.backend == "cuda",
                                    [ordinal = info.ordinal] { return gpu::open_gpu(ordinal); }));
    }
    if (!devices.empty()) return devices;
  }
  // This target says why there is no GPU.
  devices.push_back({.target = "auto", .description = "the host"});
  return devices;
}

}  // namespace dg::provider
