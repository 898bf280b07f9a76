#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/backend.hpp"
#include "targets/gpu/plan/bit_set.hpp"
#include "targets/gpu/plan/stage_plan.hpp"
#include "targets/gpu/plan/waste.hpp"

namespace dg::gpu {

inline constexpr size_t kInputAlignment = 16;

// What a step does with sizes, from which follow the steps it waits for and the checks that guard it.
struct SizeUses {
  DimSet reads;
  DimSet writes;
};

// Collects the buffers and steps of one stage, and works out the order among the steps.
class PlanBuilder {
 public:
  PlanBuilder(const Stage& stage, const Architecture& architecture);

  const Architecture& architecture() const { return architecture_; }
  bool host_known(const Dim& dim) const;
  // Whether the host or an earlier step gives each of its symbols a value.
  bool has_written(const Dim& dim) const;
  // Over host symbols, capacities among them.
  Dim bound(const Dim& dim) const;
  // The same without capacities, which earlier runs decide. The order of a sum may follow only from this.
  Dim fixed_bound(const Dim& dim) const;

  // Buffers are aligned to 256 bytes, and inputs to kInputAlignment.
  BufferId add_arena(const TensorType& type);
  // For the result of an `if`, which like an output has no room until `make_room` is called for it.
  BufferId add_destination(const TensorType& type);
  void make_room(BufferId destination, const Dim& count);
  // Not initialised. `count` is over host symbols.
  BufferId add_scratch(DType dtype, const Dim& count);
  BufferId add_weights(const Tensor& contents);
  const Buffer& buffer(BufferId id) const { return plan_.buffers[id]; }
  BufferId input(size_t position) const { return plan_.inputs[position]; }
  BufferId output(size_t position) const { return plan_.outputs[position]; }

  // Words of the table. These return the first one's slot.
  size_t add_counters(size_t count);
  size_t fault_slot(const Instruction& instruction, size_t number, FaultSite::Kind kind, const Dim& size);
  size_t size_slot(const Dim& symbol) const;

  // The condition under which the steps now being added run: that of the enclosing `if`s.
  Dim condition = 1;
  // The steps that `add` adds run only where this holds. The host leaves them out if it can tell.
  void when(const Dim& holds, const std::function<void()>& add);
  // Whether kernels may start while those before them are ending.
  bool starts_early;
  // Makes room for the symbols that an instruction or its region defines.
  void enter(const Instruction& instruction);
  // Gives those symbols their capacities, once the kernels that find them have been added.
  void leave(const Instruction& fusion);
  // The steps that `add` adds are those of a branch, which runs where `taken` holds.
  void in_branch(const Instruction& choice, size_t number, const Dim& taken,
                 const std::function<void()>& add);
  void add_check(const Instruction& instruction, const Requirement& requirement);

  // What must hold before a kernel with these inputs may touch memory.
  std::vector<Dim> guards(const std::vector<BufferId>& reads, const DimSet& sizes) const;
  void add_step(Step step, const SizeUses& sizes = {});
  // The steps that `add` adds stand in for the last one so far.
  void add_stand_ins(const std::function<void()>& add);

  struct Report {
    BufferId buffer;
    size_t first_word;
    size_t words;
    bool has_sizes;
  };
  // Empty if the table holds only addresses. The step that writes the buffer comes after all others.
  std::optional<Report> add_report();

  StagePlan finish() &&;

 private:
  // The condition of one or more checks on data, and the numbers of its data symbols.
  struct Guard {
    Dim condition;
    std::vector<size_t> symbols;
  };

  BufferId add_buffer(Buffer buffer);
  Dim add_capacity(const Dim& size, bool of_branch, size_t order);
  void add_guard(const Dim& holds);
  Dim where_reached(const Dim& capacity) const;
  std::vector<size_t> producers(const std::vector<BufferId>& reads, const DimSet& sizes) const;
  size_t number_of(const Dim& symbol);
  BitSet settled_after(const std::vector<size_t>& steps) const;

  Architecture architecture_;
  DimSet host_sizes_;
  Dim size_class_ = 1;  // over host symbols: the sizes for which the steps now being added are meant
  Waste waste_;
  Substitution within_capacities_;  // each data symbol as one with a lower bound
  StagePlan plan_;
  std::unordered_map<Dim, size_t> size_slots_;
  std::unordered_map<Dim, size_t> size_writers_;
  std::map<size_t, size_t> fault_slots_;  // by order
  std::map<const std::byte*, std::vector<BufferId>> weights_;
  std::vector<std::vector<size_t>> buffer_writers_;
  std::vector<Guard> guards_;
  DimSet guarded_conditions_;
  std::unordered_map<Dim, size_t> symbol_numbers_;
  std::vector<BitSet> settled_;  // by step: the symbols that are final once it has ended
};

}  // namespace dg::gpu
