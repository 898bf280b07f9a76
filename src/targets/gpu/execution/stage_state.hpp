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
  // The sizes of the last `collect` since `forget_sizes`, with their bounds.
  std::vector<SizeReport> found_sizes() const;
  void forget_sizes() { found_sizes_.clear(); }
  // Forgets a run that did not end well.
  void reset(Queue& queue);

 private:
  // The steps with all that depends on the host's sizes filled in.
  struct Instance {
    std::vector<DeviceSpan> spans;  // by buffer; empty for ports
    std::vector<Allocation> separate;
    size_t separate_bytes = 0;
    std::unique_ptr<Playback> playback;
    bool is_worth_recording = false;
  };

  Instance make_instance(const SizeValues& sizes, size_t room);
  void place_buffers(Instance& instance, const SizeValues& sizes, size_t room);
  Issue bind_unless_idle(const Instance& instance, const std::vector<Issue>& earlier,
                         const SizeValues& sizes) const;
  void time_steps(Queue& queue, SizeValues sizes, const Observer& observer) const;
  std::vector<Tensor> results_of(const Step& step, Queue& queue, SizeValues sizes) const;
  void learn_rounds(const Outcome& outcome, const SizeValues& sizes);

  const CompiledStage& stage_;
  Device& device_;
  bool separates_buffers_;
  bool records_;
  Allocation table_;
  Allocation report_;
  Allocation arena_;
  std::vector<uint64_t> ports_;  // as they stand in the table
  std::map<Extents, Instance> instances_;
  Instance* prepared_ = nullptr;
  std::vector<Dim> host_symbols_;  // with the capacities, and which updates are in place
  Extents host_sizes_;             // their values, for which it is prepared
  Extents found_sizes_;
  Extents last_rounds_;  // by loop
  Guesses guesses_;
};

}  // namespace dg::gpu
