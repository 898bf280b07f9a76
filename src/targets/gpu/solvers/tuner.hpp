#pragma once

#include <span>

#include "targets/gpu/solvers/options.hpp"

namespace dg::gpu {

struct Contest {
  Problem problem;
  Options entrants;
  Option plain;
  int64_t uses = 1;  // in the model
};

// For each contest, the fastest entrant that on seeded inputs gives the same bits twice and agrees with the
// plain kernel; or else the plain one.
Options tune(std::span<const Contest> contests, Device& device, bool tf32);

}  // namespace dg::gpu
