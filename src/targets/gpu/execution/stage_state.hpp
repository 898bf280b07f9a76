#pragma once

#include <map>
#include <memory>
#include <vector>

#include "targets/gpu/execution/capacities.hpp"
#include "targets/gpu/execution/outcome.hpp"
#include "targets/gpu/execution/playback.hpp"

namespace dg::gpu {

OutOfMemory over_the_limit(size_t excess);

// As in RunOptions.
struct Observer {
  std::function<void(const StepReport&)> hear;
  bool times_only = false;
};

// One context's arena, table and recordings for one stage.
class StageState {
 public:
  StageState(const CompiledStage& stage, Device& device, Queue& queue);

  const StagePlan& plan() const { return stage_.plan; }
  const CompiledStage& stage() const { return stage_; }
  size_t bytes() const;
  size_t arena_bytes() const { return arena_.span.bytes; }

  Capacities capacities;
  // Whether a run may go on for long with no word from the host, and how to make it give up.
  bool ends_loops_on_device() const { return options_.ends_on_device && !plan().loops.empty(); }
  void stop_loops(Queue& other_queue) const;
  // Whether the next run takes a loop to need as many rounds as it has lately.
  bool guesses_rounds() const;

  // Readies the stage for these host sizes and capacities, with an arena of at most `room` bytes. If it
  // throws, nothing has been queued.
  void prepare(const SizeValues& sizes, size_t room);
  // `ports` are the addresses of the inputs and then the outputs.
  void start(Queue& queue, const std::vector<uint64_t>& ports, const SizeValues& sizes,
             const Observer& observer);
  // After a wait: binds the sizes that the stage found, and throws its first fault or failed check. False if
  // a capacity or a guess has proved too low first; the stage must then run again.
  bool collect(SizeValues& sizes);
  // The sizes of the last `collect` since `forget_run`, with their bounds.
  std::vector<SizeReport> found_sizes() const;
  // The kernels that the device has repeated since then.
  int64_t repeated_launches() const { return repeated_launches_; }
  void forget_run() {
    found_sizes_.clear();
    repeated_launches_ = 0;
  }
  // Forgets a run that did not end well.
  void reset(Queue& queue);

 private:
  // The steps in one layout of the arena.
  struct Instance {
    Instance(const CompiledStage& stage, Device& device, DeviceSpan table) : steps(stage, device, table) {}

    BoundSteps steps;
    Extents host_sizes;  // for which they are bound
    MemoryPlan::Layout layout;
    std::vector<Allocation> separate;
    size_t separate_bytes = 0;
    std::unique_ptr<Playback> playback;
  };
  using Instances = std::map<Extents, std::unique_ptr<Instance>>;

  bool deserves_own_instance();
  Extents form_at(const SizeValues& sizes) const;
  MemoryPlan::Layout layout_with_room(const std::vector<size_t>& needs, std::vector<size_t> before) const;
  void place(Instance& instance, const SizeValues& sizes, size_t room, bool is_shared);
  void forget_instances();
  void time_steps(Queue& queue, SizeValues sizes, const Observer& observer) const;
  std::vector<Tensor> results_of(const Step& step, Queue& queue, SizeValues sizes) const;
  void learn_rounds(const Outcome& outcome, const SizeValues& sizes);

  const CompiledStage& stage_;
  Device& device_;
  bool separates_buffers_;
  Playback::Options options_;
  Allocation table_;
  Allocation report_;
  Allocation arena_;
  std::vector<uint64_t> ports_;  // as they stand in the table
  Instances own_instances_;      // by host sizes
  Instances shared_instances_;   // for all others, by their form
  std::map<Extents, int> uses_;  // of those others
  int uses_in_a_row_ = 0;
  Instance* prepared_ = nullptr;
  std::vector<Dim> host_symbols_;  // with the capacities, and which updates are in place
  Extents host_sizes_;             // their values, for which it is prepared
  Extents found_sizes_;
  int64_t repeated_launches_ = 0;
  Extents last_rounds_;  // by loop
  Guesses guesses_;
};

}  // namespace dg::gpu
