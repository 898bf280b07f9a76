#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "ir/module.hpp"

namespace dg::fusion {

using Instructions = std::vector<const Instruction*>;

// What each instruction of a module waits for.
class Dependencies {
 public:
  explicit Dependencies(const Module& module);

  // The instructions whose results or symbols it uses.
  const Instructions& sources(const Instruction& instruction) const {
    return nodes_.at(&instruction).sources;
  }
  // One more than the position of the last check on a size that it waits for; 0 if there is none. A failed
  // check stops a whole kernel, so work that stood before a check must not share one with work behind it.
  size_t guard(const Instruction& instruction) const { return nodes_.at(&instruction).guard; }
  // The same for what reads its results.
  size_t guard_after(const Instruction& instruction) const { return nodes_.at(&instruction).guard_after; }
  // The most contractions on any path to it, itself included.
  size_t depth(const Instruction& instruction) const { return nodes_.at(&instruction).depth; }

 private:
  struct Node {
    Instructions sources;
    size_t guard = 0;
    size_t guard_after = 0;
    size_t depth = 0;
  };

  absl::flat_hash_map<const Instruction*, Node> nodes_;
};

}  // namespace dg::fusion
