#include "targets/gpu/execution/footprint.hpp"

#include <algorithm>
#include <set>

#include "targets/gpu/execution/memory_pool.hpp"

namespace dg::gpu {

size_t bytes_of_weights(std::span<const CompiledStage> stages) {
  std::set<std::pair<const std::byte*, size_t>> seen;
  size_t bytes = 0;
  for (const CompiledStage& stage : stages) {
    for (const Step& step : stage.plan.steps) {
      for (const BufferId id : step.reads) {
        const Tensor& weights = stage.plan.buffers[id].weights;
        if (seen.emplace(weights.data(), weights.bytes()).second) bytes += weights.bytes();
      }
    }
  }
  return bytes;
}

StageFootprint footprint_of(const CompiledStage& stage, const SizeValues& sizes, size_t weight_bytes) {
  const size_t table_bytes = std::max<size_t>(stage.plan.table_words, 1) * sizeof(int64_t);
  StageFootprint footprint = {.weight_bytes = weight_bytes,
                              .own_bytes = table_bytes + stage.memory.lay_out(sizes).bytes};
  for (const Step& step : stage.plan.steps) {
    if (step.stands_in_for || sizes.evaluate(step.when) == 0) continue;
    ++footprint.launches;
    if (const auto* work = std::get_if<KernelWork>(&step.work))
      footprint.kernels.emplace_back(work->source.text);
  }
  for (const BufferId id : stage.plan.outputs) {
    const Buffer& buffer = stage.plan.buffers[id];
    const int64_t count = std::max<int64_t>(sizes.evaluate(buffer.capacity), 0);
    footprint.output_bytes.push_back(MemoryPool::block_size(count * size_of(buffer.type.dtype)));
  }
  return footprint;
}

}  // namespace dg::gpu
