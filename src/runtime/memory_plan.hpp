#pragma once

#include <cstddef>
#include <vector>

#include "ir/dim_values.hpp"

namespace dg {

// Places buffers in one arena. Two share memory only if every step that uses one comes before every step
// that uses the other, so reuse never makes steps wait that could otherwise run side by side.
class MemoryPlan {
 public:
  static constexpr size_t kAlignment = 256;

  struct Buffer {
    Dim bytes;                  // over host symbols
    std::vector<size_t> steps;  // those that read or write it, rising
  };

  struct Layout {
    std::vector<size_t> offsets;  // by buffer
    std::vector<size_t> sizes;
    size_t bytes = 0;
  };

  MemoryPlan() = default;
  // `after[i]` lists the earlier steps that step i waits for.
  MemoryPlan(std::vector<Buffer> buffers, const std::vector<std::vector<size_t>>& after);

  Layout lay_out(const SizeValues& sizes) const;

 private:
  std::vector<Buffer> buffers_;
  std::vector<std::vector<bool>> ended_before_;  // [a][b]: buffer b is dead before a is first used
};

}  // namespace dg
