#include "targets/gpu/execution/footprint.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "ir/ops/fusion.hpp"
#include "targets/gpu/execution/capacities.hpp"
#include "targets/gpu/execution/memory_pool.hpp"
#include "targets/gpu/execution/playback.hpp"

namespace dg::gpu {

StageFootprint footprint_of(const CompiledStage& stage, const SizeValues& found, size_t weight_bytes) {
  SizeValues sizes = found;
  for (const DataSize& size : stage.plan.sizes) {
    if (!sizes.has(size.symbol)) sizes.bind(size.symbol, 0);
  }
  for (const PlannedLoop& loop : stage.plan.loops) sizes.bind(loop.is_open, 1);
  for (const Update& update : stage.plan.updates) sizes.bind(update.is_in_place, 0);
  Capacities capacities(stage);
  capacities.grow(sizes);
  capacities.bind(sizes);
  const size_t table_bytes = std::max<size_t>(stage.plan.table_words, 1) * sizeof(int64_t);
  StageFootprint footprint = {.weight_bytes = weight_bytes,
                              .own_bytes = table_bytes + stage.memory.lay_out(sizes).bytes};
  Extents repeats(stage.plan.steps.size(), 1);
  for (const PlannedLoop& loop : stage.plan.loops) {
    const int64_t most = sizes.evaluate(loop.most_rounds);
    const bool follows_data = !loop.is_counted && !is_written_out(loop, most);
    const int64_t rounds = follows_data ? sizes.evaluate(min(loop.rounds, loop.trip)) : most;
    for (size_t step = loop.first_step; step < loop.end_step; ++step)
      repeats[step] *= std::max<int64_t>(rounds, 1);
    footprint.follows_data |= follows_data;
  }
  for (size_t number = 0; number < repeats.size(); ++number) {
    const Step& step = stage.plan.steps[number];
    if (step.stands_in_for || sizes.evaluate(step.when) == 0) continue;
    footprint.launches += repeats[number];
    if (const auto* work = std::get_if<KernelWork>(&step.work))
      footprint.kernels.emplace_back(work->source.text);
  }
  for (const size_t bytes : output_bytes(stage, sizes))
    footprint.output_bytes.push_back(MemoryPool::block_size(bytes));
  return footprint;
}

namespace {

double product_if_known(const Shape& factors, const SizeValues& sizes) {
  double product = 1;
  for (const Dim& factor : factors) {
    if (!std::ranges::all_of(factor.symbols(), [&](const Dim& symbol) { return sizes.has(symbol); }))
      return 0;
    product *= static_cast<double>(sizes.evaluate(factor));
  }
  return product;
}

}  // namespace

double operations_of(const Step& step, const SizeValues& sizes) {
  return step.multiplications.empty() || step.is_in_layers
             ? 0
             : 2 * product_if_known(step.multiplications, sizes);
}

double bytes_of(const StagePlan& plan, const Step& step, const SizeValues& sizes) {
  double bytes = 0;
  for (const BufferId id : std::visit([](const auto& work) { return work.buffers; }, step.work)) {
    const Buffer& buffer = plan.buffers[id];
    if (!buffer.scratch && !step.is_in_layers)
      bytes += product_if_known(buffer.type.shape, sizes) * static_cast<double>(size_of(buffer.type.dtype));
  }
  return bytes;
}

std::vector<size_t> output_bytes(const CompiledStage& stage, const SizeValues& sizes) {
  std::vector<size_t> all;
  for (const BufferId id : stage.plan.outputs) {
    const Buffer& buffer = stage.plan.buffers[id];
    const int64_t count = element_count(Extents{std::max<int64_t>(sizes.evaluate(buffer.capacity), 0)});
    all.push_back(count * size_of(buffer.type.dtype));
  }
  return all;
}

size_t reserved_bytes(const CompiledStage& stage, const SizeValues& sizes) {
  const std::vector<size_t> outputs = output_bytes(stage, sizes);
  return std::reduce(outputs.begin(), outputs.end(), stage.memory.lay_out(sizes).bytes);
}

std::string describe_largest(const CompiledStage& stage, const SizeValues& sizes) {
  std::string text = "the model";
  double most = 0;
  for (const Step& step : stage.plan.steps) {
    for (const BufferId id : step.info.origins.empty() ? std::vector<BufferId>() : step.writes) {
      const Buffer& buffer = stage.plan.buffers[id];
      const int64_t count = sizes.evaluate(stage.plan.buffers[stage.plan.memory_of(id)].capacity);
      const double bytes = static_cast<double>(count) * static_cast<double>(size_of(buffer.type.dtype));
      if (bytes <= most) continue;
      most = bytes;
      text = cat(Instruction{.op = op::Fusion{}, .origins = step.info.origins}.place(), ", with ", count,
                 " elements of ", buffer.type.dtype, ',');
    }
  }
  return text;
}

}  // namespace dg::gpu
