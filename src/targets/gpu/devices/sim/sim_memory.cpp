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

Allocation Memory::allocate(size_t bytes, bool pinned) {
  constexpr size_t kAlignment = 256;
  void* block = nullptr;
  {
    const std::scoped_lock lock(mutex_);
    if (bytes > capacity() - used_ || posix_memalign(&block, kAlignment, std::max<size_t>(bytes, 1)) != 0) {
      throw OutOfMemory() << "the simulator is out of memory: " << bytes << " bytes are wanted, and " << used_
                          << " of " << capacity() << " are in use";
    }
    blocks_[reinterpret_cast<uint64_t>(block)] = {bytes, pinned};
    used_ += bytes;
  }
  poison({static_cast<std::byte*>(block), bytes});
  return {.span = {reinterpret_cast<uint64_t>(block), bytes},
          .host = pinned ? static_cast<std::byte*>(block) : nullptr,
          .owner = {block, [memory = shared_from_this()](void* dead) { memory->release(dead); }}};
}

const Memory::Block* Memory::find(DeviceSpan span) const {
  const auto found = blocks_.lower_bound(span.address);
  if (found == blocks_.end()) return nullptr;
  const auto& [address, block] = *found;
  return span.bytes <= block.bytes && span.address - address <= block.bytes - span.bytes ? &block : nullptr;
}

bool Memory::holds(const void* pointer) const {
  const std::scoped_lock lock(mutex_);
  const Block* block = find({reinterpret_cast<uint64_t>(pointer), 1});
  return block != nullptr && !block->pinned;
}

std::byte* Memory::resolve(DeviceSpan span) const {
  const std::scoped_lock lock(mutex_);
  if (find(span) == nullptr) {
    throw DeviceError() << "the " << span.bytes << " bytes at " << reinterpret_cast<void*>(span.address)
                        << " are not within an allocation of the simulator";
  }
  return reinterpret_cast<std::byte*>(span.address);
}

void Memory::release(void* block) {
  const std::scoped_lock lock(mutex_);
  used_ -= blocks_.extract(reinterpret_cast<uint64_t>(block)).mapped().bytes;
  std::free(block);
}

}  // namespace dg::gpu::sim
