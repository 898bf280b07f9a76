#include "targets/gpu/execution/bound_steps.hpp"

#include "base/log.hpp"

namespace dg::gpu {

BoundSteps::BoundSteps(const CompiledStage& stage, Device& device, DeviceSpan table)
    : stage_(stage), device_(device), table_(table), entries_(stage.plan.steps.size()) {}

void BoundSteps::aim(const SizeValues& sizes, std::vector<DeviceSpan> spans) {
  sizes_ = sizes;
  evaluator_.restart();
  spans_ = std::move(spans);
  ++epoch_;
}

const BoundSteps::Entry& BoundSteps::operator[](size_t step) {
  Entry& entry = entries_[step];
  if (entry.epoch == epoch_) return entry;
  const Step& planned = stage_.plan.steps[step];
  const bool is_idle =
      evaluator_(planned.when) == 0 || (planned.stands_in_for && (*this)[*planned.stands_in_for].issue);
  Extents signature = is_idle ? Extents() : signature_of(planned, spans_, evaluator_);
  if (entry.version == 0 || signature != entry.signature) {
    entry.issue = is_idle ? nullptr : bind(step);
    entry.signature = std::move(signature);
    ++entry.version;
  }
  entry.epoch = epoch_;
  return entry;
}

// Null if its library refuses, and the next step stands in for it.
Issue BoundSteps::bind(size_t number) try {
  return bind_step(stage_.plan.steps[number], stage_.kernels[number], device_, table_, spans_, evaluator_);
} catch (const DeviceError& refusal) {
  const std::vector<Step>& steps = stage_.plan.steps;
  if (number + 1 == steps.size() || steps[number + 1].stands_in_for != number) throw;
  log(LogLevel::kInfo, cat("our own kernel takes over: ", refusal.what()));
  return nullptr;
}

}  // namespace dg::gpu
