#include "targets/gpu/plan/stage_plan.hpp"

#include <algorithm>

namespace dg::gpu {

Issue bind_step(const Step& step, std::shared_ptr<const Kernel> kernel, Device& device, DeviceSpan table,
                std::span<const DeviceSpan> buffers, const SizeValues& sizes) {
  if (const auto* library = std::get_if<LibraryWork>(&step.work)) {
    std::vector<DeviceSpan> spans;
    for (const BufferId id : library->buffers) spans.push_back(buffers[id]);
    return library->bind(device, sizes, spans);
  }
  const auto& work = std::get<KernelWork>(step.work);
  Grid grid{.threads = static_cast<uint32_t>(work.threads),
            .shared_bytes = static_cast<uint32_t>(work.shared_bytes),
            .starts_early = work.starts_early};
  for (size_t axis = 0; axis < 3; ++axis) {
    grid.blocks[axis] = std::clamp<int64_t>(sizes.evaluate(work.blocks[axis]), 1,
                                            axis == 0 ? INT32_MAX / work.threads : 65535);
  }
  std::vector<uint64_t> words = {table.address};
  for (const Argument& argument : work.arguments) {
    const auto* buffer = std::get_if<BufferId>(&argument);
    words.push_back(buffer != nullptr ? buffers[*buffer].address : sizes.evaluate(std::get<Dim>(argument)));
  }
  for (const PlannedTileMap& planned : work.tile_maps) {
    // An empty buffer is never read, but its map must still be valid.
    const DeviceSpan span = buffers[planned.buffer];
    const uint64_t offset = sizes.evaluate(planned.offset) * planned.element_bytes;
    TileMap map = {offset < span.bytes ? span.address + offset : table.address, planned.element_bytes,
                   sizes.evaluate(planned.extents), sizes.evaluate(planned.steps), planned.box};
    for (int64_t& extent : map.extents) extent = std::max<int64_t>(extent, 1);
    std::ranges::copy(device.encode(map), std::back_inserter(words));
  }
  return [kernel = std::move(kernel), grid, words = std::move(words)](Queue& queue) {
    queue.launch(*kernel, grid, words);
  };
}

}  // namespace dg::gpu
