#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>

#include "targets/gpu/device/device.hpp"

namespace dg::gpu::sim {

// Fills with bytes that are a NaN in every floating-point type, and a huge number in the wider integers.
void poison(std::span<std::byte> bytes);

// The simulated device's memory.
class Memory : public std::enable_shared_from_this<Memory> {
 public:
  static size_t capacity();

  Allocation allocate(size_t bytes, bool pinned);
  // Throws DeviceError unless the span lies within one live allocation.
  std::byte* resolve(DeviceSpan span) const;
  bool holds(const void* pointer) const;

 private:
  struct Block {
    size_t bytes;
    bool pinned;
  };

  const Block* find(DeviceSpan span) const;
  void release(void* block);

  mutable std::mutex mutex_;
  std::map<uint64_t, Block, std::greater<>> blocks_;  // by address
  size_t used_ = 0;
};

}  // namespace dg::gpu::sim
