#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/container/inlined_vector.h>

#include <cstddef>
#include <unordered_map>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg {

// A module while it is being rewritten: who uses what, and which symbols have given way to others. Until
// `finish`, instructions may be out of order, and those not yet refreshed may mention replaced symbols.
class Graph {
 public:
  // `sizes` is shared with the enclosing modules, which can see the symbols of a branch.
  Graph(Module& module, Substitution& sizes);

  Module& module() const { return module_; }
  bool is_live(const Instruction& instruction) const { return !removed_.contains(&instruction); }
  std::vector<Instruction*> instructions() const;
  Dim current(const Dim& dim) const { return sizes_(dim); }

  // How often it is read; being an output counts.
  size_t use_count(Value value) const;
  // Whether no result is read, and whether it can moreover be removed with no effect.
  bool is_unused(const Instruction& instruction) const;
  bool is_garbage(const Instruction& instruction) const;
  // The instructions that read it, each once; null stands for the module's outputs.
  std::vector<Instruction*> users(Value value) const;
  // Null for a symbol that comes from outside the module.
  Instruction* definer(const Dim& symbol) const;
  // The sizes, brought up to date, that mention a symbol in any attribute or sub-module.
  DimSet sizes_that_mention(const Dim& symbol);
  // The instructions whose results or symbols it uses.
  std::vector<Instruction*> sources(const Instruction& instruction) const;
  // The roots and all they depend on, each after its sources.
  std::vector<Instruction*> ancestry(const std::vector<Instruction*>& roots) const;
  // The first live instruction that was offered here and computes the same; it may be this one.
  Instruction& first_like(Instruction& instruction);

  // Takes note of an instruction that was appended to the module.
  void adopt(Instruction& instruction);
  // Brings its sizes up to date.
  void refresh(Instruction& instruction);
  void replace_uses(Value value, Value replacement);
  void replace_symbol(const Dim& symbol, const Dim& replacement);
  // Removes it, and then whatever only it has read.
  void remove(Instruction& instruction);
  // Makes the module valid again. The graph is then of no further use.
  void finish();

 private:
  struct Read {
    Instruction* reader;  // null for an output
    size_t position;
  };

  struct Uses {
    size_t count = 0;
    // Those of removed readers stay in it, so that removing takes constant time.
    absl::InlinedVector<Read, 2> reads;
  };

  void add_reads(Instruction* reader, const Values& values);

  Module& module_;
  Substitution& sizes_;
  // Flat tables: every pass builds these anew, and those of a large graph must stay in the cache.
  absl::flat_hash_map<Value, Uses> uses_;
  std::unordered_map<Dim, Instruction*> definers_;
  // Few rules ask who mentions a symbol, so that is worked out only then.
  std::unordered_multimap<Dim, const Instruction*> mentioners_;
  std::vector<const Instruction*> not_in_mentioners_;
  absl::flat_hash_set<const Instruction*> removed_;
  absl::flat_hash_map<size_t, absl::InlinedVector<Instruction*, 1>> offered_;  // by hash
};

}  // namespace dg
