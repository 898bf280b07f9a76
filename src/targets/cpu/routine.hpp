#pragma once

#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "runtime/memory_plan.hpp"
#include "runtime/target.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reader.hpp"
#include "targets/cpu/recycler.hpp"

namespace dg::cpu {

class Routine;

// What one context keeps from run to run.
struct Workspace {
  // A small stage, such as a recurrent cell, takes longer to set up than to compute. So its steps are bound
  // once to a frame that is kept, and later runs only put their inputs there.
  struct Recording {
    Extents sizes;
    std::optional<Frame> frame;
    std::vector<Replay> steps;  // none if one could not be bound
  };

  struct Arena {
    Tensor memory;
    std::optional<Extents> laid_out_for;
    Frame::Places places;
    std::vector<KeptReaders> readers;  // for each step
    Recording recording;
  };

  std::unordered_map<const Routine*, Arena> arenas;
  std::function<void(const StepReport&)> observer;
  RunStats stats;
  Recycler recycler;
};

// A stage or a branch of an `if`, as a step for each fusion. The module must outlive it.
class Routine {
 public:
  explicit Routine(const Module& module);

  // The results share memory with nothing.
  std::vector<Tensor> run(std::span<const Tensor> inputs, SizeValues& sizes, Workspace& workspace) const;

  void list_steps(std::vector<StepInfo>& steps) const;

 private:
  struct Step {
    const Instruction* instruction;
    StepInfo info;
    std::function<void(Frame&)> run;  // empty for an `if`
    std::function<Replay(Frame&)> bind;
    std::vector<Routine> branches;
    bool uses_arena = false;   // the reference evaluation allocates its own results
    std::vector<Dim> symbols;  // those that it uses
    std::vector<Dim> defines;
    Values writes;
    Values reads;     // the stored values that it needs
    Values releases;  // those that no later step needs
  };

  void add_step(Step step, const Values& inputs);
  void add_index_check(const Instruction& gather, Value indices);
  void list_arguments(const Instruction& instruction);
  void plan_memory();
  const Frame::Places& lay_out(Workspace::Arena& arena, const SizeValues& sizes) const;
  std::vector<Replay> bind_steps(Frame& frame) const;
  bool is_recorded(std::span<const Tensor> inputs, SizeValues& sizes, Workspace::Recording& recording) const;
  std::vector<Tensor> replay(std::span<const Tensor> inputs, Workspace::Recording& recording,
                             RunStats& stats) const;
  static void run_step(const Step& step, Frame& frame, Workspace& workspace);

  const Module* module_;
  Frame::Arguments arguments_;
  std::vector<Step> steps_;
  Values in_arena_;               // results of regions
  std::vector<Dim> arena_sizes_;  // the symbols that the layout depends on
  MemoryPlan memory_;
  bool can_bind_ = false;
  std::vector<Dim> symbols_;  // of all the steps
};

}  // namespace dg::cpu
