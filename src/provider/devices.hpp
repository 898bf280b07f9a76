#pragma once

#include <memory>
#include <string>
#include <vector>

#include "provider/device_memory.hpp"

namespace dg::provider {

// A device that the provider offers. onnxruntime keeps a session's tensors in its memory.
struct OfferedDevice {
  std::string target;  // as `open_target` takes it
  std::string description;
  int id = 0;
  std::string vendor;
  uint32_t vendor_id = 0;
  std::unique_ptr<DeviceMemory> memory;  // null for the host
};

// The GPUs, or else the host; or what the PROVIDER_DEVICES switch lists.
std::vector<OfferedDevice> offered_devices();

}  // namespace dg::provider
