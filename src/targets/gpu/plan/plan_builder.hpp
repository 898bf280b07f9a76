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

// Faults, checks and capacities are told in this order. It leaves room for many at each instruction.
inline constexpr size_t kOrdersOfInstruction = 1024;
size_t order_of(const Instruction& instruction);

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
  // Lets kernels read so many elements of garbage behind them.
  void pad_weights(BufferId weights, const Dim& count);
  // Equal parts of one buffer, each with room for the largest view that is made of them.
  struct Parts {
    BufferId whole;
    Dim step;  // in elements; the host knows it
  };
  Parts add_parts(DType dtype, const Dim& count);
  // These views have no room until `make_room` is called for them.
  BufferId add_part(const Parts& parts, const TensorType& type, const Dim& number);
  BufferId add_view(BufferId whole, const TensorType& type, const Dim& offset);
  void set_start(BufferId view, BufferId start) { plan_.buffers[view].starts_with = start; }
  const Buffer& buffer(BufferId id) const { return plan_.buffers[id]; }
  BufferId input(size_t position) const { return plan_.inputs[position]; }
  BufferId output(size_t position) const { return plan_.outputs[position]; }

  void add_update(size_t input, size_t output, const Dim& fits);
  // Over host symbols: whether the elements of `from` are already the first ones of `to`.
  Dim is_in_place(BufferId from, BufferId to) const;

  // Words of the table. These return the first one's slot.
  size_t add_counters(size_t count);
  size_t fault_slot(const Instruction& instruction, size_t number, FaultSite::Kind kind, const Dim& size);
  void add_size(const Dim& symbol, size_t order, std::string place = "");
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
  void leave(const Instruction& instruction);
  // The steps that `add` adds are those of a branch, which runs where `taken` holds.
  void in_branch(const Instruction& choice, size_t number, const Dim& taken,
                 const std::function<void()>& add);
  void add_check(const Requirement& requirement, const std::string& place, size_t order);

  // The trips of a map that run side by side. Each has a layer of the grid, and its own buffers and table.
  struct Layers {
    Dim count;  // the host knows it
    Dim number;
    Dim trip;
    Dim first_trip;
    Parts tables;
    size_t first_slot = SIZE_MAX;  // the words from here on are in those tables
  };
  Layers add_layers(const Dim& trip, const Dim& trips, size_t order);
  // Those of the map to which steps are now being added.
  const std::optional<Layers>& layers() const { return layers_; }
  // A limit on the blocks of a kernel that strides by its grid, shared out among the layers.
  Dim block_limit(int64_t blocks) const;

  // What the end of a trip must see to.
  struct TripEnd {
    std::vector<Dim> guards;
    std::vector<size_t> fault_slots;
    size_t first_slot, words;  // which must be 0 for the next trip
  };
  // The last step so far has started the loop. `start` makes what its trips share, and `body` adds one trip.
  // `end_trip` adds one step; for a map, `end_round` adds a further one outside the layers.
  struct LoopSteps {
    std::function<void()> start, body;
    std::function<void(const TripEnd&)> end_trip, end_round;
  };
  void add_loop(PlannedLoop loop, std::optional<Layers> layers, const Dim& is_active, const LoopSteps& steps);
  bool is_in_nested_loop() const { return open_loops_.size() > 1; }
  size_t wish_slot(const Instruction& loop) const { return wish_slots_.at(&loop); }

  // What must hold before a kernel with these inputs may touch memory.
  std::vector<Dim> guards(const std::vector<BufferId>& reads, const DimSet& sizes) const;
  void add_step(Step step, const SizeUses& sizes = {});
  // Of the last step so far.
  void set_multiplications(Shape factors) { plan_.steps.back().multiplications = std::move(factors); }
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
  BufferId add_in_arena(Buffer buffer);
  Parts add_parts_of(BufferId whole, const Dim& count);
  void add_wish_slots(const Module& module);
  void await_steps_from(size_t first);
  void keep_alive(const PlannedLoop& loop, BufferId first_own);
  void settle_layouts();
  void add_capacities(size_t order);
  Dim add_capacity(const Dim& size, Capacity::Kind kind, size_t order);
  void add_guard(const Dim& holds);
  Dim where_reached(const Dim& capacity) const;
  std::vector<size_t> producers(const std::vector<BufferId>& reads, const DimSet& sizes) const;
  size_t number_of(const Dim& symbol);
  BitSet settled_after(const std::vector<size_t>& steps) const;

  // Layouts depend on what is added later, so until the end symbols stand for their numbers.
  struct PartsInUse {
    Parts parts;
    Dim count;
    std::vector<BufferId> views;
  };

  Architecture architecture_;
  DimSet host_sizes_;
  Dim size_class_ = 1;  // over host symbols: the sizes for which the steps now being added are meant
  Waste waste_;
  Limits capacities_;
  std::vector<PartsInUse> parts_;
  Substitution layouts_;
  std::optional<Layers> layers_;
  std::vector<size_t> open_loops_;
  std::unordered_map<const Instruction*, size_t> wish_slots_;
  StagePlan plan_;
  std::unordered_map<Dim, size_t> size_slots_;
  std::unordered_map<Dim, size_t> size_writers_;
  std::map<size_t, size_t> fault_slots_;  // by order
  std::map<const std::byte*, std::vector<BufferId>> weights_;
  std::vector<std::vector<size_t>> buffer_writers_;
  std::vector<Guard> guards_;
  std::vector<Dim> loop_guards_;  // no trip of the loops around has failed
  DimSet guarded_conditions_;
  std::unordered_map<Dim, size_t> symbol_numbers_;
  std::vector<BitSet> settled_;  // by step: the symbols that are final once it has ended
};

}  // namespace dg::gpu
