#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <unordered_map>
#include <vector>

#include "provider/ort.hpp"
#include "targets/gpu/execution/memory_pool.hpp"

namespace dg::provider {

struct Copy {
  Tensor from;
  Tensor to;
};

// One GPU's memory as onnxruntime's allocator. The GPU is opened when it is first used. Thread-safe.
class DeviceMemory : public OrtAllocator {
 public:
  DeviceMemory(Ort::MemoryInfo info, std::function<std::shared_ptr<gpu::Device>()> open);

  const OrtMemoryInfo* info() const { return info_; }
  bool is(const OrtMemoryDevice* device) const;

  // Within this memory, or between it and the host's. It follows the work on `stream`, and waits.
  void copy(std::span<const Copy> copies, void* stream);
  Tensor download(const Tensor& tensor, void* stream);

 private:
  // Kept, since a queue allocates pinned memory for its first upload.
  struct SharedQueue {
    std::mutex mutex;
    std::unique_ptr<gpu::Queue> queue;
  };

  void open();
  SharedQueue& queue_on(void* stream);
  void* allocate(size_t bytes) noexcept;
  void release(void* block);

  Ort::MemoryInfo info_;
  std::function<std::shared_ptr<gpu::Device>()> open_;
  std::mutex mutex_;
  std::shared_ptr<gpu::Device> device_;
  std::shared_ptr<gpu::MemoryPool> pool_;
  std::unordered_map<void*, gpu::Allocation> blocks_;
  std::map<void*, SharedQueue> queues_;
};

// Makes onnxruntime's copies between the host and these memories, which must outlive it.
class Transfer : public OrtDataTransferImpl {
 public:
  explicit Transfer(std::vector<DeviceMemory*> memories);

 private:
  DeviceMemory* find(const OrtMemoryDevice* device) const;
  bool can_copy(const OrtMemoryDevice* from, const OrtMemoryDevice* to) const;
  void copy(const OrtValue* from, OrtValue* to, void* stream) const;

  std::vector<DeviceMemory*> memories_;
};

}  // namespace dg::provider
