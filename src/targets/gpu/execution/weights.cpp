#include "targets/gpu/execution/weights.hpp"

#include <algorithm>
#include <map>

#include "base/stop.hpp"

namespace dg::gpu {
namespace {

struct SharedWeights {
  Tensor contents;
  size_t room = 0;                                   // with the most padding that any stage asks for
  std::vector<std::pair<size_t, BufferId>> readers;  // by stage
};

std::vector<SharedWeights> distinct_weights(std::span<const CompiledStage> stages) {
  std::vector<SharedWeights> all;
  std::map<std::pair<const std::byte*, size_t>, size_t> positions;
  for (size_t stage = 0; stage < stages.size(); ++stage) {
    const StagePlan& plan = stages[stage].plan;
    for (const Step& step : plan.steps) {
      for (const BufferId id : step.reads) {
        const Buffer& buffer = plan.buffers[id];
        if (buffer.weights.bytes() == 0) continue;
        const auto [entry, is_new] =
            positions.emplace(std::pair(buffer.weights.data(), buffer.weights.bytes()), all.size());
        SharedWeights& shared = is_new ? all.emplace_back(SharedWeights{buffer.weights}) : all[entry->second];
        shared.room = std::max(shared.room, buffer.capacity.constant() * size_of(buffer.type.dtype));
        shared.readers.emplace_back(stage, id);
      }
    }
  }
  return all;
}

}  // namespace

size_t bytes_of_weights(std::span<const CompiledStage> stages) {
  size_t bytes = 0;
  for (const SharedWeights& shared : distinct_weights(stages)) bytes += shared.room;
  return bytes;
}

void upload_weights(std::span<CompiledStage> stages, Device& device) {
  const std::unique_ptr<Queue> queue = device.make_queue();
  for (CompiledStage& stage : stages) stage.weights.resize(stage.plan.buffers.size());
  for (const auto& [contents, room, readers] : distinct_weights(stages)) {
    check_stop();
    const Allocation memory = device.allocate(room);
    queue->upload({memory.span.address, contents.bytes()}, contents.data());
    for (const auto& [stage, id] : readers) stages[stage].weights[id] = memory;
  }
  queue->wait();
  for (CompiledStage& stage : stages) {
    for (Buffer& buffer : stage.plan.buffers) buffer.weights = {};
  }
}

}  // namespace dg::gpu
