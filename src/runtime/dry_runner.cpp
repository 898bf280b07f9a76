#include "runtime/dry_runner.hpp"

#include <algorithm>
#include <numeric>

#include "ir/edit.hpp"

namespace dg {
namespace {

void add_loop_conditions(const Schedule& schedule, std::unordered_map<Dim, int64_t>& trips) {
  trips[schedule.goes_on] = 0;
  for (const auto& action : schedule.actions) {
    if (const auto* control = std::get_if<ControlAction>(&action)) {
      for (const Schedule& inner : control->modules) add_loop_conditions(inner, trips);
    }
  }
}

}  // namespace

DryRunner::DryRunner(const StagedModule& staged, const Backend& backend, int64_t assumed_size)
    : staged_(staged), backend_(backend), assumed_size_(assumed_size), stage_bytes_(staged.stages.size()) {
  add_loop_conditions(staged.schedule, trips_);
}

int64_t DryRunner::assumed_value(const Dim& symbol, const SizeValues& sizes) {
  if (const auto trips = trips_.find(symbol); trips != trips_.end()) {
    trips->second = (trips->second + 1) % assumed_size_;
    return trips->second != 0 ? 1 : 0;
  }
  const Dim bound = upper_bound(symbol.bound(), [&](const Dim& other) { return sizes.has(other); });
  return std::clamp(std::min(assumed_size_, sizes.evaluate(bound)), symbol.interval().min,
                    symbol.interval().max);
}

std::shared_ptr<void> DryRunner::hold(size_t bytes) {
  most_held_bytes_ = std::max(most_held_bytes_, *held_bytes_ += bytes);
  return {nullptr, [held = held_bytes_, bytes](void* /*nothing*/) { *held -= bytes; }};
}

void DryRunner::start(size_t stage, std::span<const Tensor> /*inputs*/, SizeValues& sizes,
                      Memory /*results*/) {
  for (const auto& instruction : staged_.stages[stage].module.instructions) {
    for (const Dim& symbol : defined_symbols(*instruction)) sizes.bind(symbol, assumed_value(symbol, sizes));
  }
  const StageFootprint footprint = backend_.footprint(stage, sizes);
  last_stage_ = stage;
  launches_ += footprint.launches;
  follows_data_ |= footprint.follows_data;
  kernels_.insert(footprint.kernels.begin(), footprint.kernels.end());
  weight_bytes_ = footprint.weight_bytes;
  stage_bytes_[stage] = std::max(stage_bytes_[stage], footprint.own_bytes);
  for (const size_t bytes : footprint.output_bytes) outputs_.push_back(hold(bytes));
}

std::vector<Tensor> DryRunner::take_results(const SizeValues& sizes) {
  std::vector<Tensor> results;
  for (const Value& output : staged_.stages[last_stage_].module.outputs) {
    Extents extents = sizes.evaluate(output.shape());
    for (int64_t& extent : extents) extent = std::max<int64_t>(extent, 0);
    results.emplace_back(output.dtype(), std::move(extents), nullptr, Memory::kDevice,
                         outputs_[results.size()]);
  }
  outputs_.clear();
  return results;
}

Tensor DryRunner::stack(DType dtype, const Extents& extents, std::span<const Tensor> /*items*/) {
  return {dtype, extents, nullptr, Memory::kDevice, hold(element_count(extents) * size_of(dtype))};
}

RunStats DryRunner::stats() const {
  return {.kernel_launches = launches_,
          .host_syncs = waits_ - 1,
          .device_bytes =
              std::reduce(stage_bytes_.begin(), stage_bytes_.end(), weight_bytes_ + most_held_bytes_)};
}

}  // namespace dg
