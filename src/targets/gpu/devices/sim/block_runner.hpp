#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "targets/gpu/kernels/platform/sim_interface.hpp"

namespace dg::gpu::sim {

// The orders in which work runs: arbitrary, and the same in every process.
class Shuffler {
 public:
  uint64_t below(uint64_t count);

  // Calls `visit` with each number below `count`.
  template <class Visit>
  void in_any_order(uint64_t count, Visit visit) {
    const uint64_t step = coprime_step(count);
    for (uint64_t done = 0, next = below(count); done < count; ++done, next = (next + step) % count)
      visit(next);
  }

 private:
  uint64_t coprime_step(uint64_t count);

  uint64_t state_ = 0;
};

// Runs the block that the entry's machine is set to, with a fiber for each thread. Returns why it failed.
std::optional<std::string> run_block(const dgk::platform::Entry& entry, int wave_size, Shuffler& shuffler);

}  // namespace dg::gpu::sim
