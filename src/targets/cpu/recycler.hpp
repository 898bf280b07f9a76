#pragma once

#include <memory>
#include <memory_resource>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "base/tensor.hpp"

namespace dg::cpu {

// The allocator gives a large block back to the system, whose fresh pages can cost more than computing what
// goes into them. So a large tensor's memory comes back here when its last user, on any thread, lets go.
// As a resource it does the same for containers, which must not outlive it.
class Recycler : public std::pmr::memory_resource {
 public:
  // It keeps no more blocks than one run has taken, however many results a caller drops at once.
  void begin_run() { taken_ = 0; }
  // If nothing that is idle fits, all of it is freed first. The tensor may outlive the recycler.
  Tensor tensor(DType dtype, Extents extents);

 private:
  struct Idle {
    std::mutex mutex;
    std::vector<Tensor> blocks;
    size_t most = 0;
  };

  Tensor take(size_t bytes);

  void* do_allocate(size_t bytes, size_t alignment) override;
  void do_deallocate(void* data, size_t bytes, size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  std::shared_ptr<Idle> idle_ = std::make_shared<Idle>();
  size_t taken_ = 0;
  std::unordered_map<void*, Tensor> lent_;  // to containers
};

}  // namespace dg::cpu
