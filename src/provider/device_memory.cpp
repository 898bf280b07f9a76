#include "provider/device_memory.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "base/log.hpp"
#include "targets/gpu/execution/runner.hpp"

namespace dg::provider {

DeviceMemory::DeviceMemory(Ort::MemoryInfo info, std::function<std::shared_ptr<gpu::Device>()> open)
    : OrtAllocator{.version = ORT_API_VERSION}, info_(std::move(info)), open_(std::move(open)) {
  Alloc = [](OrtAllocator* self, size_t bytes) { return static_cast<DeviceMemory*>(self)->allocate(bytes); };
  Reserve = Alloc;
  Free = [](OrtAllocator* self, void* block) { static_cast<DeviceMemory*>(self)->release(block); };
  Info = [](const OrtAllocator* self) { return static_cast<const DeviceMemory*>(self)->info(); };
}

bool DeviceMemory::is(const OrtMemoryDevice* device) const {
  const OrtEpApi& api = Ort::GetEpApi();
  const OrtMemoryDevice* own = api.MemoryInfo_GetMemoryDevice(info_);
  return memory_of(device) == Memory::kDevice &&
         api.MemoryDevice_GetDeviceType(device) == api.MemoryDevice_GetDeviceType(own) &&
         api.MemoryDevice_GetVendorId(device) == api.MemoryDevice_GetVendorId(own) &&
         api.MemoryDevice_GetDeviceId(device) == api.MemoryDevice_GetDeviceId(own);
}

void DeviceMemory::open() {
  if (pool_) return;
  device_ = open_();
  pool_ = std::make_shared<gpu::MemoryPool>(device_, false);
}

void* DeviceMemory::allocate(size_t bytes) noexcept try {
  const std::scoped_lock lock(mutex_);
  open();
  gpu::Allocation block = pool_->take(bytes);
  void* address = reinterpret_cast<void*>(block.span.address);
  blocks_.emplace(address, std::move(block));
  return address;
} catch (const std::exception& error) {
  // The interface has no room for the cause.
  log(LogLevel::kError, error.what());
  return nullptr;
}

void DeviceMemory::release(void* block) {
  const std::scoped_lock lock(mutex_);
  blocks_.erase(block);
}

DeviceMemory::SharedQueue& DeviceMemory::queue_on(void* stream) {
  const std::scoped_lock lock(mutex_);
  open();
  SharedQueue& shared = queues_[stream];
  if (!shared.queue) shared.queue = device_->make_queue(stream);
  return shared;
}

void DeviceMemory::copy(std::span<const Copy> copies, void* stream) {
  auto& [mutex, queue] = queue_on(stream);
  const std::scoped_lock lock(mutex);
  for (const auto& [from, to] : copies) {
    if (from.bytes() == 0) continue;
    if (from.data() == nullptr || to.data() == nullptr)
      throw DeviceError() << "onnxruntime has no memory for a tensor of " << from.bytes() << " bytes";
    if (from.memory() == Memory::kHost) {
      queue->upload(gpu::span_of(to), from.data());
    } else if (to.memory() == Memory::kHost) {
      queue->download(to.data(), gpu::span_of(from));
    } else if (from.data() != to.data()) {
      queue->copy(gpu::span_of(to), gpu::span_of(from));
    }
  }
  queue->wait();
}

Tensor DeviceMemory::download(const Tensor& tensor, void* stream) {
  Tensor on_host(tensor.dtype(), tensor.extents());
  copy(std::array{Copy{tensor, on_host}}, stream);
  return on_host;
}

Transfer::Transfer(std::vector<DeviceMemory*> memories)
    : OrtDataTransferImpl{.ort_version_supported = ORT_API_VERSION}, memories_(std::move(memories)) {
  Release = [](OrtDataTransferImpl* self) noexcept { delete static_cast<Transfer*>(self); };
  CanCopy = [](const OrtDataTransferImpl* self, const OrtMemoryDevice* from,
               const OrtMemoryDevice* to) noexcept {
    return static_cast<const Transfer*>(self)->can_copy(from, to);
  };
  CopyTensors = [](OrtDataTransferImpl* self, const OrtValue** from, OrtValue** to, OrtSyncStream** streams,
                   size_t count) noexcept {
    return status_of([&] {
      for (size_t i = 0; i < count; ++i) {
        const bool has_stream = streams != nullptr && streams[i] != nullptr;
        static_cast<Transfer*>(self)->copy(
            from[i], to[i], has_stream ? Ort::GetApi().SyncStream_GetHandle(streams[i]) : nullptr);
      }
    });
  };
}

DeviceMemory* Transfer::find(const OrtMemoryDevice* device) const {
  const auto found =
      std::ranges::find_if(memories_, [&](DeviceMemory* memory) { return memory->is(device); });
  return found == memories_.end() ? nullptr : *found;
}

bool Transfer::can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const {
  if (memory_of(from) == Memory::kHost) return find(to) != nullptr;
  return find(from) != nullptr && (memory_of(to) == Memory::kHost || find(to) != nullptr);
}

void Transfer::copy(const OrtValue* from, OrtValue* to, void* stream) const {
  DeviceMemory* source = find(device_of(from));
  DeviceMemory* destination = find(device_of(to));
  Copy bytes = {byte_view(from), byte_view(to)};
  if (bytes.from.bytes() != bytes.to.bytes())
    throw InputError() << "cannot copy " << bytes.from.bytes() << " bytes into " << bytes.to.bytes();
  if (source != nullptr && destination != nullptr && source != destination)
    bytes.from = source->download(bytes.from, std::exchange(stream, nullptr));
  (destination != nullptr ? destination : source)->copy({&bytes, 1}, stream);
}

}  // namespace dg::provider
