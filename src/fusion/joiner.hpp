#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

#include <memory>

#include "fusion/dependencies.hpp"

namespace dg::fusion {

// Puts the regions of fusions side by side in one.
class Joiner {
 public:
  explicit Joiner(Module& module) : module_(module) {}

  // They are of one kind, none depends on another, and the earliest comes last.
  void join(Instructions fusions);
  // Until now the module has not changed.
  void finish();

 private:
  void join_last(Instructions& fusions);

  Module& module_;
  std::vector<std::unique_ptr<Instruction>> added_;
  absl::flat_hash_set<const Instruction*> merged_;
  absl::flat_hash_map<Value, Value> replacements_;
};

}  // namespace dg::fusion
