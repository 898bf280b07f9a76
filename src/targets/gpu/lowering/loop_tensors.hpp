#pragma once

#include <vector>

#include "targets/gpu/codegen/element_writer.hpp"

namespace dg::gpu {

// Where the tensors of a loop lie. A carried one takes two places in turn, or one if it is only appended to.
// An item is written where it belongs in its stack.
class LoopTensors {
 public:
  // Adds the kernels that copy the first carried values. `trips` counts those that have begun.
  LoopTensors(PlanBuilder& plan, Bindings& bindings, const Instruction& loop, Dim trip, Dim trips);

  // What must exist before the loop starts.
  const std::vector<BufferId>& needed() const { return needed_; }
  // Once the capacities of the carried sizes and of the trips are known.
  void add_stacks(const Dim& most_trips);
  const std::vector<BufferId>& body_inputs() const { return inputs_; }
  const std::vector<BufferId>& body_outputs() const { return outputs_; }
  // What the last step of the loop completes.
  const std::vector<BufferId>& written() const { return written_; }
  // Adds the kernels that close the gaps in stacks.
  void bind_results();

 private:
  void carry(size_t position);
  void copy(const std::vector<std::pair<BufferId, BufferId>>& moves) const;

  PlanBuilder& plan_;
  Bindings& bindings_;
  const Instruction& loop_;
  const Module& body_;
  size_t carried_;
  Dim trip_, trips_;
  std::vector<BufferId> needed_, inputs_, outputs_, written_;
  std::vector<std::optional<Dim>> item_steps_;  // of the stacks that have gaps
};

}  // namespace dg::gpu
