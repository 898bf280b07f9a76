#include <sys/mman.h>
#include <unistd.h>

#include <cstring>

#include "targets/gpu/devices/sim/sim_memory.hpp"
#include "targets/gpu/hip/stand_in/state.hpp"

namespace hip_stand_in {
namespace {

// Its addresses stay reserved after it is freed, so that any later use faults.
struct Memory : Object {
  Memory() : Object("allocation") {}

  std::byte* first = nullptr;
  size_t bytes = 0;
  bool pinned = false;
};

std::map<const void*, Memory*, std::greater<>> allocations;

Memory* memory_at(const void* address) {
  const auto found = allocations.lower_bound(address);
  return found != allocations.end() && address < found->second->first + found->second->bytes ? found->second
                                                                                             : nullptr;
}

Memory& allocate(size_t bytes, bool pinned) {
  forbid_during_capture("an allocation");
  require(bytes != 0, "an allocation of no bytes has no address");
  require(bytes <= size_t{1} << 32, "", hipErrorOutOfMemory);
  void* first = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  require(first != MAP_FAILED, "", hipErrorOutOfMemory);
  auto& memory = create<Memory>();
  memory.first = static_cast<std::byte*>(first);
  memory.bytes = bytes;
  memory.pinned = pinned;
  dg::gpu::sim::poison({memory.first, bytes});
  if (!pinned) mprotect(first, bytes, PROT_NONE);
  return *(allocations[first] = &memory);
}

void release(void* address, bool pinned) {
  forbid_during_capture("freeing memory");
  Memory* memory = memory_at(address);
  require(memory != nullptr && memory->first == address && memory->pinned == pinned,
          "a pointer of the wrong kind");
  require(memory->live, "memory is freed twice");
  finish_all_streams();
  memory->live = false;
  madvise(address, memory->bytes, MADV_DONTNEED);
  mprotect(address, memory->bytes, PROT_NONE);
}

// False for the host's ordinary memory.
bool check_range(const void* address, size_t bytes) {
  const Memory* memory = memory_at(address);
  if (memory == nullptr) return false;
  require(memory->live, "use of freed memory");
  require(static_cast<const std::byte*>(address) + bytes <= memory->first + memory->bytes,
          "a range beyond its allocation");
  return true;
}

void protect_device_memory(int protection) {
  for (const auto& [first, memory] : allocations) {
    if (memory->live && !memory->pinned) mprotect(memory->first, memory->bytes, protection);
  }
}

}  // namespace

void with_device_memory(const Work& work) {
  protect_device_memory(PROT_READ | PROT_WRITE);
  const std::shared_ptr<void> on_exit(nullptr, [](void*) { protect_device_memory(PROT_NONE); });
  work();
}

void check_reachable(uint64_t word) {
  // The end of a buffer, which is the start of an empty one, is no access.
  if (memory_at(reinterpret_cast<void*>(word)) == nullptr && memory_at(reinterpret_cast<void*>(word - 1)))
    return;
  if (check_range(reinterpret_cast<void*>(word), 0)) return;
  const bool mapped = msync(reinterpret_cast<void*>(word / getpagesize() * getpagesize()), 1, MS_ASYNC) == 0;
  require(!mapped, "a kernel is given the host's ordinary memory");
}

void* allocate_variable(size_t bytes) {
  Memory& memory = allocate(bytes, false);
  memory.needs_destroying = false;
  with_device_memory([&] { std::memset(memory.first, 0, bytes); });
  return memory.first;
}

}  // namespace hip_stand_in

using namespace hip_stand_in;

hipError_t hipMalloc(void** address, size_t bytes) {
  return serve(__func__, [&] { *address = allocate(bytes, false).first; });
}

hipError_t hipHostMalloc(void** address, size_t bytes, unsigned flags) {
  return serve(__func__, [&] {
    require(flags == (hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent),
            "pinned memory that kernels may see late, or not at all");
    *address = allocate(bytes, true).first;
  });
}

hipError_t hipFree(void* address) {
  return serve(__func__, [&] { release(address, false); });
}

hipError_t hipHostFree(void* address) {
  return serve(__func__, [&] { release(address, true); });
}

hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* address) {
  return serve(__func__, [&] {
    const Memory* memory = memory_at(address);
    require(memory != nullptr || major_version >= 6, "");
    const int type_in_5 = memory == nullptr ? -1 : memory->pinned ? hipMemoryTypeHost : hipMemoryTypeDevice;
    *attributes = {};
    attributes->memoryType = static_cast<hipMemoryType>(type_in_5 + (major_version >= 6 ? 1 : 0));
  });
}

hipError_t hipMemcpyAsync(void* to, const void* from, size_t bytes, hipMemcpyKind kind, hipStream_t stream) {
  return serve(__func__, [&] {
    require(kind == hipMemcpyDefault, "the stand-in only infers the direction");
    enqueue(stream, hipGraphNodeTypeMemcpy, [=] {
      const bool to_known = check_range(to, bytes);
      require(check_range(from, bytes) || to_known, "a pointer of the wrong kind");
      std::memcpy(to, from, bytes);
    });
  });
}

hipError_t hipMemsetD8Async(hipDeviceptr_t to, unsigned char byte, size_t bytes, hipStream_t stream) {
  return serve(__func__, [&] {
    enqueue(stream, hipGraphNodeTypeMemset, [=] {
      require(check_range(to, bytes), "a pointer of the wrong kind");
      std::memset(to, byte, bytes);
    });
  });
}
