#include "targets/gpu/devices/sim/sim_memory.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/error.hpp"

namespace dg::gpu::sim {

void poison(std::span<std::byte> bytes) {
  constexpr uint16_t kPattern = 0x7ff7;
  if (bytes.empty()) return;
  std::memcpy(bytes.data(), &kPattern, std::min(sizeof kPattern, bytes.size()));
  for (size_t done = sizeof kPattern; done < bytes.size(); done *= 2) {
    std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
  }
}

size_t Memory::capacity() { return static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * getpagesize(); }

Allocation Memory::allocate(size_t bytes) {
  constexpr size_t kAlignment = 256;
  void* block = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity() - used_ || posix_memalign(&block, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
      throw DeviceError() << "the simulator is out of memory: " << bytes << " bytes are wanted, and " << used_
                          << " of " << capacity() << " are in use";
    }
    sizes_[reinterpret_cast<uint64_t>(block)] = bytes;
    used_ += bytes;
  }
  poison({static_cast<std::byte*>(block), bytes});
  return {.span = {reinterpret_cast<uint64_t>(block), bytes},
          .owner = {block, [memory = shared_from_this()](void* dead) { memory->release(dead); }}};
}

std::byte* Memory::resolve(DeviceSpan span) const {
  const std::scoped_lock lock(mutex_);
  const auto found = sizes_.lower_bound(span.address);
  if (found == sizes_.end() || span.bytes > found->second ||
      span.address - found->first > found->second - span.bytes) {
    throw DeviceError() << "the " << span.bytes << " bytes at " << reinterpret_cast<void*>(span.address)
                        << " are not within an allocation of the simulator";
  }
  return reinterpret_cast<std::byte*>(span.address);
}

void Memory::release(void* block) {
  const std::scoped_lock lock(mutex_);
  used_ -= sizes_.extract(reinterpret_cast<uint64_t>(block)).mapped();
  std::free(block);
}

}  // namespace dg::gpu::sim
