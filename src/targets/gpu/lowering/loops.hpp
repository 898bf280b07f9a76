#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "targets/gpu/codegen/element_writer.hpp"

namespace dg::gpu {

// The value behind any reshapes that are not stored.
Value before_fused_reshapes(Value value, const StoredValues& stored);

// Holds back the loops that store elementwise values until a kernel needs their results. Small loops that do
// not depend on each other then share one launch, as the five levels of a pyramid do.
class LoopQueue {
 public:
  LoopQueue(PlanBuilder& plan, const StoredValues& stored) : plan_(plan), stored_(stored) {}

  // Each of these runs under the plan's present condition.
  void add_store(const Value& value, BufferId target);
  void add_read_size(const Instruction& instruction);

  // Adds to the plan the loops that a kernel for this instruction, or one that reads this buffer, relies on.
  void flush_for(const Instruction& instruction);
  void flush_for(BufferId buffer);
  void flush_all();

 private:
  // A part of a concat goes straight to its place in the whole.
  struct Placement {
    Shape whole;
    Shape origin;
    DimSet symbols;  // of the concats, on whose checks it relies
  };

  // What computing a value reads.
  struct Sources {
    std::vector<BufferId> buffers;
    DimSet symbols;
  };

  struct Loop {
    Value value;
    bool is_copy = false;  // the value is read as any user would read it, not computed by its operator
    BufferId target = 0;
    std::optional<Placement> placement;
    const Instruction* read_size = nullptr;
    Dim condition;
    Sources sources;
    std::vector<size_t> needs;
    bool is_done = false;
  };

  void add_parts(const Value& value, bool is_copy, BufferId target,
                 const std::optional<Placement>& placement);
  size_t add_loop(Loop loop);
  Sources sources_of(const Instruction* user, Values values) const;
  std::vector<size_t> loops_behind(const Sources& sources) const;
  void flush(const std::vector<size_t>& wanted);
  void launch_wave(const std::vector<size_t>& loops);
  void launch_together(const std::vector<size_t>& loops);
  Dim write_loop(ElementWriter& code, const Loop& loop) const;

  PlanBuilder& plan_;
  const StoredValues& stored_;
  std::vector<Loop> loops_;
  std::map<BufferId, std::vector<size_t>> by_target_;
  std::unordered_map<Dim, size_t> by_symbol_;
};

}  // namespace dg::gpu
