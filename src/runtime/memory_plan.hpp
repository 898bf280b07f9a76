#pragma once

#include <cstddef>
#include <vector>

#include "ir/dim_values.hpp"

namespace dg {

// Places buffers in one arena. Two share memory only if every step that uses one comes before every step
// that uses the other, so reuse never makes steps wait that could otherwise run side by side.
//
// Comparing all pairs of buffers takes quadratic time. So the steps are cut into rounds, of which each ends
// before the next begins, and only the buffers that start in one round are compared.
class MemoryPlan {
 public:
  static constexpr size_t kAlignment = 256;
  static constexpr size_t kRoundSteps = 512;

  struct Buffer {
    Dim bytes;                  // over host symbols
    std::vector<size_t> steps;  // those that read or write it, rising; at least one
  };

  struct Layout {
    std::vector<size_t> offsets;  // by buffer
    std::vector<size_t> sizes;
    size_t bytes = 0;
  };

  MemoryPlan() = default;
  // `after[i]` lists the earlier steps that step i waits for. The waits that part the rounds are added to it.
  MemoryPlan(std::vector<Buffer> buffers, std::vector<std::vector<size_t>>& after);

  // The bytes of each buffer.
  std::vector<size_t> needs(const SizeValues& sizes) const;
  Layout lay_out(std::vector<size_t> needs) const;
  Layout lay_out(const SizeValues& sizes) const { return lay_out(needs(sizes)); }

 private:
  struct Round {
    std::vector<size_t> buffers;
    std::vector<std::vector<bool>> ended_before;  // [a][b]: its buffer b is dead before a is first used
  };

  static constexpr int64_t kMostBytes = int64_t{1} << 48;

  void compare_lifetimes(size_t round, const std::vector<std::vector<size_t>>& after);
  static void place(const Round& round, const std::vector<size_t>& held, Layout& layout);

  std::vector<Buffer> buffers_;
  std::vector<Round> rounds_;
};

}  // namespace dg
