#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "targets/gpu/device/device.hpp"

namespace dg::gpu {

// Keeps the blocks of one context's inputs and results, so that a steady run allocates nothing and meets the
// same addresses. A block is reused in the order of that context's queue, and may outlive the context.
class MemoryPool : public std::enable_shared_from_this<MemoryPool> {
 public:
  MemoryPool(std::shared_ptr<Device> device, bool pinned);

  Allocation take(size_t bytes);
  size_t taken_bytes() const;
  // Frees the blocks that nobody uses, if they come to more than this.
  void trim(size_t most_idle_bytes);
  // The most that was taken at once since the last call of `restart_peak`.
  size_t peak_bytes() const;
  void restart_peak();

  // The bytes that a new block for so many has.
  static size_t block_size(size_t bytes);

 private:
  Allocation allocate(size_t bytes);

  std::shared_ptr<Device> device_;
  bool pinned_;
  bool exact_;  // blocks have just the size asked for, so that a memory checker sees their ends
  mutable std::mutex mutex_;
  std::map<std::pair<size_t, uint64_t>, Allocation> free_;  // by size, then by address
  size_t free_bytes_ = 0;
  size_t taken_bytes_ = 0;
  size_t peak_bytes_ = 0;
};

}  // namespace dg::gpu
