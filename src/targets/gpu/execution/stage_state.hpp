#pragma once

#include <map>
#include <memory>
#include <vector>

#include "targets/gpu/execution/capacities.hpp"

namespace dg::gpu {

OutOfMemory over_the_limit(size_t excess);

// One context's arena, table and recordings for one stage.
class StageState {
 public:
  StageState(const CompiledStage& stage, Device& device, Queue& queue);

  const StagePlan& plan() const { return stage_.plan; }
  const CompiledStage& stage() const { return stage_; }
  size_t bytes() const;
  size_t arena_bytes() const { return arena_.span.bytes; }

  Capacities capacities;

  // Readies the stage for these host sizes and capacities, with an arena of at most `room` bytes. If it
  // throws, nothing has been queued.
  void prepare(const SizeValues& sizes, size_t room);
  // `ports` are the addresses of the inputs and then the outputs.
  void start(Queue& queue, const std::vector<uint64_t>& ports, const SizeValues& sizes,
             const std::function<void(const StepReport&)>& observer);
  // After a wait: binds the sizes that the stage found, and throws its first fault or failed check. False if
  // a size has outgrown its capacity first; the stage must then run again.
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
    std::vector<Task> tasks;    // by step
    std::vector<bool> is_idle;  // by step: its library refused, or it stands in for one that did not
    bool is_worth_recording = false;
    std::unique_ptr<Recording> recording;
  };

  Instance make_instance(const SizeValues& sizes, size_t room);
  void place_buffers(Instance& instance, const SizeValues& sizes, size_t room);
  Issue bind_unless_idle(size_t number, const Instance& instance, const SizeValues& sizes) const;
  void run_observed(Queue& queue, const Instance& instance, SizeValues sizes,
                    const std::function<void(const StepReport&)>& observer) const;
  size_t first_overflow(const SizeValues& sizes) const;
  bool was_found_by(size_t order, const Dim& size) const;
  void bind_sizes(const int64_t* words, SizeValues& sizes) const;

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
  std::vector<Dim> host_symbols_;  // with the capacities
  Extents host_sizes_;             // their values, for which it is prepared
  Extents found_sizes_;
};

}  // namespace dg::gpu
