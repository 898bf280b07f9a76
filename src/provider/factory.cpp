#include <absl/strings/numbers.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/version.hpp"
#include "provider/devices.hpp"
#include "provider/provider.hpp"

namespace dg::provider {
namespace {

// From this release on, a fused node gets the values that only a subgraph reads.
constexpr std::pair<int, int> kFirstToPassCaptures = {1, 27};

std::pair<int, int> release_of(const OrtApiBase& base) {
  const std::pair<std::string, std::string> parts = absl::StrSplit(base.GetVersionString(), '.');
  std::pair<int, int> release;
  if (!absl::SimpleAtoi(parts.first, &release.first) || !absl::SimpleAtoi(parts.second, &release.second))
    return {};
  return release;
}

// What onnxruntime registers: it lists the devices, and makes a provider for each session.
class Factory : public OrtEpFactory {
 public:
  explicit Factory(bool passes_captures);

 private:
  using Hardware = std::unique_ptr<OrtHardwareDevice, decltype(OrtEpApi::ReleaseHardwareDevice)>;

  static Factory& of(OrtEpFactory* self) { return *static_cast<Factory*>(self); }
  OrtEpDevice* describe(size_t position);
  OrtEp* make_provider(std::span<const OrtHardwareDevice* const> chosen, const OrtSessionOptions* options,
                       const OrtLogger* logger) const;
  std::vector<DeviceMemory*> memories() const;

  bool passes_captures_;
  std::string version_ = version();
  std::vector<OfferedDevice> devices_ = offered_devices();
  std::vector<Hardware> hardware_;  // for each device
};

Factory::Factory(bool passes_captures)
    : OrtEpFactory{.ort_version_supported = ORT_API_VERSION}, passes_captures_(passes_captures) {
  for (const OfferedDevice& device : devices_) {
    const Ort::KeyValuePairs metadata(
        {{"Description", device.description}, {"Discrete", device.memory ? "1" : "0"}});
    OrtHardwareDevice* made = nullptr;
    Ort::ThrowOnError(Ort::GetEpApi().CreateHardwareDevice(
        device.memory ? OrtHardwareDeviceType_GPU : OrtHardwareDeviceType_CPU, device.vendor_id, device.id,
        device.vendor.c_str(), metadata, &made));
    hardware_.emplace_back(made, Ort::GetEpApi().ReleaseHardwareDevice);
  }

  GetName = [](const OrtEpFactory* /*self*/) noexcept { return kName; };
  GetVendor = [](const OrtEpFactory* /*self*/) noexcept { return "dynagraph"; };
  GetVendorId = [](const OrtEpFactory* /*self*/) noexcept { return uint32_t{0}; };
  GetVersion = [](const OrtEpFactory* self) noexcept {
    return static_cast<const Factory*>(self)->version_.c_str();
  };
  GetSupportedDevices = [](OrtEpFactory* self, const OrtHardwareDevice* const* /*found*/,
                           size_t /*found_count*/, OrtEpDevice** offered, size_t most,
                           size_t* count) noexcept {
    return status_of([&] {
      for (*count = 0; *count < std::min(most, of(self).devices_.size()); ++*count)
        offered[*count] = of(self).describe(*count);
    });
  };
  CreateEp = [](OrtEpFactory* self, const OrtHardwareDevice* const* chosen,
                const OrtKeyValuePairs* const* /*metadata*/, size_t count, const OrtSessionOptions* options,
                const OrtLogger* logger, OrtEp** provider) noexcept {
    return status_of([&] { *provider = of(self).make_provider({chosen, count}, options, logger); });
  };
  ReleaseEp = [](OrtEpFactory* /*self*/, OrtEp* provider) noexcept {
    delete static_cast<Provider*>(provider);
  };
  CreateAllocator = [](OrtEpFactory* self, const OrtMemoryInfo* info, const OrtKeyValuePairs* /*options*/,
                       OrtAllocator** allocator) noexcept {
    return status_of([&] {
      *allocator = nullptr;
      for (DeviceMemory* memory : of(self).memories()) {
        if (info != nullptr && memory->is(Ort::GetEpApi().MemoryInfo_GetMemoryDevice(info)))
          *allocator = memory;
      }
    });
  };
  ReleaseAllocator = [](OrtEpFactory* /*self*/, OrtAllocator* /*shared*/) noexcept {};
  CreateDataTransfer = [](OrtEpFactory* self, OrtDataTransferImpl** transfer) noexcept {
    return status_of([&] {
      const std::vector<DeviceMemory*> memories = of(self).memories();
      *transfer = memories.empty() ? nullptr : std::make_unique<Transfer>(memories).release();
    });
  };
  // A run has ended when it returns, so there is nothing to order. And onnxruntime would hand a stream of
  // ours to the CUDA provider's nodes, which need their own kind.
  IsStreamAware = [](const OrtEpFactory* /*self*/) noexcept { return false; };
}

OrtEpDevice* Factory::describe(size_t position) {
  const OfferedDevice& device = devices_[position];
  Ort::KeyValuePairs metadata;
  metadata.Add("target", device.target.c_str());
  // By this option onnxruntime's Python package chooses among the devices.
  Ort::KeyValuePairs options;
  options.Add("device_id", cat(device.id).c_str());
  Ort::ConstHardwareDevice hardware(hardware_[position].get());
  Ort::EpDevice described(*this, hardware, metadata.GetConst(), options.GetConst());
  if (device.memory)
    Ort::ThrowOnError(Ort::GetEpApi().EpDevice_AddAllocatorInfo(described, device.memory->info()));
  return described.release();
}

OrtEp* Factory::make_provider(std::span<const OrtHardwareDevice* const> chosen,
                              const OrtSessionOptions* options, const OrtLogger* logger) const {
  const auto found =
      chosen.size() == 1 ? std::ranges::find(hardware_, chosen[0], &Hardware::get) : hardware_.end();
  if (found == hardware_.end()) throw InputError() << "a session takes one of the devices of " << kName;
  OrtKeyValuePairs* pairs = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(options, &pairs));
  const auto entries = Ort::KeyValuePairs(pairs).GetKeyValuePairs();
  return new Provider(devices_[found - hardware_.begin()], {entries.begin(), entries.end()}, logger,
                      passes_captures_);
}

std::vector<DeviceMemory*> Factory::memories() const {
  std::vector<DeviceMemory*> all;
  for (const OfferedDevice& device : devices_) {
    if (device.memory) all.push_back(device.memory.get());
  }
  return all;
}

}  // namespace
}  // namespace dg::provider

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)

extern "C" OrtStatus* CreateEpFactories(const char* /*registered_name*/, const OrtApiBase* base,
                                        const OrtLogger* /*logger*/, OrtEpFactory** factories, size_t most,
                                        size_t* count) {
  namespace provider = dg::provider;
  const OrtApi* api = base->GetApi(ORT_API_VERSION);
  if (api == nullptr) {
    const std::string message = dg::cat(provider::kName, " needs onnxruntime 1.", ORT_API_VERSION,
                                        " or later, not ", base->GetVersionString());
    return base->GetApi(1)->CreateStatus(ORT_FAIL, message.c_str());
  }
  Ort::InitApi(api);
  return provider::status_of([&] {
    *count = std::min<size_t>(most, 1);
    if (most > 0)
      factories[0] = new provider::Factory(provider::release_of(*base) >= provider::kFirstToPassCaptures);
  });
}

extern "C" OrtStatus* ReleaseEpFactory(OrtEpFactory* factory) {
  delete static_cast<dg::provider::Factory*>(factory);
  return nullptr;
}

#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
