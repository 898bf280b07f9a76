#pragma once

#include <cstddef>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/backend.hpp"

namespace dg {

// Where and when an instruction runs. A module runs level by level: first the host's part of a level, then
// its stage, after which the host knows the sizes that the stage found.
struct Placement {
  enum class Site : uint8_t {
    kParameter,
    kHost,      // a `read_size` or `check` that needs only what the host knows
    kControl,   // a `loop` or an `if` that the host has to drive
    kDevice,    // in the stage of its level
    kAnywhere,  // a source or a view: it is repeated in each stage that uses it, at its level or later
  };

  Site site = Site::kDevice;
  size_t level = 0;
};

struct Placements {
  std::unordered_map<const Instruction*, Placement> of;
  size_t last_level = 0;
  std::vector<std::string> breaks;  // why there is more than one level
};

// Puts each instruction at the earliest level at which the host can bound its results. Symbols from outside
// the module are known to the host; so are the contents of `host_parameter`, if there is one.
Placements place_instructions(const Module& module, StageScope scope, Value host_parameter = {});

}  // namespace dg
