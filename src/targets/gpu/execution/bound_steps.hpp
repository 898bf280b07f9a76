#pragma once

#include <optional>
#include <vector>

#include "targets/gpu/execution/compiled_stage.hpp"

namespace dg::gpu {

// A stage's steps with their sizes and addresses filled in. Each is bound when it is first asked for, so the
// device can already work on the earlier ones.
class BoundSteps {
 public:
  struct Entry {
    Issue issue;           // null if the step is idle
    uint64_t version = 0;  // rises when that changes
    uint64_t epoch = 0;
    Extents signature;
  };

  BoundSteps(const CompiledStage& stage, Device& device, DeviceSpan table);
  BoundSteps(const BoundSteps&) = delete;
  BoundSteps& operator=(const BoundSteps&) = delete;

  // Starts a new epoch. `spans` is by buffer.
  void aim(const SizeValues& sizes, std::vector<DeviceSpan> spans);
  uint64_t epoch() const { return epoch_; }
  const std::vector<DeviceSpan>& spans() const { return spans_; }
  const Entry& operator[](size_t step);
  int64_t evaluate(const Dim& size) { return evaluator_(size); }

 private:
  Issue bind(size_t number);

  const CompiledStage& stage_;
  Device& device_;
  DeviceSpan table_;
  SizeValues sizes_;
  SizeEvaluator evaluator_{sizes_};
  std::vector<DeviceSpan> spans_;
  std::vector<Entry> entries_;
  uint64_t epoch_ = 0;
};

}  // namespace dg::gpu
