#include "targets/cpu/recycler.hpp"

#include <algorithm>
#include <utility>

namespace dg::cpu {
namespace {

// glibc itself reuses smaller blocks.
constexpr size_t kLeastRecycledBytes = 30 << 20;

}  // namespace

Tensor Recycler::tensor(DType dtype, Extents extents) {
  const size_t bytes = element_count(extents) * size_of(dtype);
  if (bytes < kLeastRecycledBytes) return {dtype, std::move(extents)};
  Tensor block = take(bytes);
  // The error for a lack of memory then names the tensor.
  if (block.count() == 0) block = Tensor(dtype, extents);
  void* const data = block.data();
  auto give_back = [block = std::move(block), home = std::weak_ptr(idle_)](void* /*data*/) mutable {
    Tensor own = std::move(block);
    if (const std::shared_ptr<Idle> idle = home.lock()) {
      const std::scoped_lock lock(idle->mutex);
      if (idle->blocks.size() < idle->most) idle->blocks.push_back(std::move(own));
    }
  };
  return {dtype, std::move(extents), data, Memory::kHost, std::shared_ptr<void>(data, std::move(give_back))};
}

// Empty if none fits.
Tensor Recycler::take(size_t bytes) {
  const std::scoped_lock lock(idle_->mutex);
  std::vector<Tensor>& blocks = idle_->blocks;
  idle_->most = std::max(idle_->most, ++taken_);
  const auto found = std::ranges::find_if(blocks, [&](const Tensor& block) {
    return block.bytes() >= bytes && block.bytes() - bytes <= bytes / 8;
  });
  if (found == blocks.end()) {
    blocks.clear();
    return {};
  }
  Tensor block = std::move(*found);
  blocks.erase(found);
  return block;
}

void* Recycler::do_allocate(size_t bytes, size_t alignment) {
  if (bytes < kLeastRecycledBytes) return std::pmr::new_delete_resource()->allocate(bytes, alignment);
  const Tensor block = tensor(DType::kU8, {static_cast<int64_t>(bytes)});
  const std::scoped_lock lock(idle_->mutex);
  lent_.emplace(block.data(), block);
  return block.data();
}

void Recycler::do_deallocate(void* data, size_t bytes, size_t alignment) {
  if (bytes < kLeastRecycledBytes) return std::pmr::new_delete_resource()->deallocate(data, bytes, alignment);
  std::unique_lock lock(idle_->mutex);
  const auto block = lent_.extract(data);
  lock.unlock();  // its owner takes the lock again
}

}  // namespace dg::cpu
