#include "targets/gpu/execution/memory_pool.hpp"

#include <algorithm>
#include <bit>

#include "base/error.hpp"
#include "base/switches.hpp"

namespace dg::gpu {
namespace {

constexpr size_t kSmallestBlock = 256;
constexpr size_t kMostIdleBytes = size_t{1} << 30;

}  // namespace

// Eight sizes for each doubling.
size_t MemoryPool::block_size(size_t bytes) {
  const size_t step = std::max(kSmallestBlock, std::bit_floor(bytes) / 8);
  return std::max(kSmallestBlock, (bytes + step - 1) / step * step);
}

MemoryPool::MemoryPool(std::shared_ptr<Device> device, bool pinned)
    : device_(std::move(device)), pinned_(pinned), exact_(switch_on("GPU_SEPARATE_BUFFERS")) {}

Allocation MemoryPool::allocate(size_t bytes) {
  const auto attempt = [&] { return pinned_ ? device_->allocate_pinned(bytes) : device_->allocate(bytes); };
  const auto release_idle = [&] {
    free_.clear();
    free_bytes_ = 0;
  };
  if (free_bytes_ > std::max(kMostIdleBytes, 2 * taken_bytes_)) release_idle();
  try {
    return attempt();
  } catch (const Error&) {
    release_idle();
    return attempt();
  }
}

Allocation MemoryPool::take(size_t bytes) {
  const std::scoped_lock lock(mutex_);
  const size_t size = exact_ ? std::max<size_t>(bytes, 1) : block_size(bytes);
  const auto found = free_.lower_bound({size, 0});
  const bool is_reused = found != free_.end() && found->first.first <= (exact_ ? size : 2 * size);
  const Allocation block = is_reused ? free_.extract(found).mapped() : allocate(size);
  free_bytes_ -= is_reused ? block.span.bytes : 0;
  taken_bytes_ += block.span.bytes;
  peak_bytes_ = std::max(peak_bytes_, taken_bytes_);

  const auto give_back = [pool = weak_from_this(), block](void* /*owned*/) {
    const std::shared_ptr<MemoryPool> self = pool.lock();
    if (!self) return;
    const std::scoped_lock returning(self->mutex_);
    self->taken_bytes_ -= block.span.bytes;
    self->free_bytes_ += block.span.bytes;
    self->free_[{block.span.bytes, block.span.address}] = block;
  };
  return {{block.span.address, bytes}, block.host, std::shared_ptr<void>(block.owner.get(), give_back)};
}

size_t MemoryPool::taken_bytes() const {
  const std::scoped_lock lock(mutex_);
  return taken_bytes_;
}

void MemoryPool::trim(size_t most_idle_bytes) {
  const std::scoped_lock lock(mutex_);
  if (free_bytes_ <= most_idle_bytes) return;
  free_.clear();
  free_bytes_ = 0;
}

size_t MemoryPool::peak_bytes() const {
  const std::scoped_lock lock(mutex_);
  return peak_bytes_;
}

void MemoryPool::restart_peak() {
  const std::scoped_lock lock(mutex_);
  peak_bytes_ = 0;
}

}  // namespace dg::gpu
