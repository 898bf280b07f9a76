#include "targets/gpu/plan/stage_plan.hpp"

#include <algorithm>

namespace dg::gpu {

Issue bind_step(const Step& step, std::shared_ptr<const Kernel> kernel, Device& device, DeviceSpan table,
                std::span<const DeviceSpan> buffers, SizeEvaluator& sizes) {
  if (const auto* library = std::get_if<LibraryWork>(&step.work)) {
    std::vector<DeviceSpan> spans;
    for (const BufferId id : library->buffers) spans.push_back(buffers[id]);
    return library->bind(device, sizes.values(), spans);
  }
  const auto& work = std::get<KernelWork>(step.work);
  Grid grid{.threads = static_cast<uint32_t>(work.threads),
            .shared_bytes = static_cast<uint32_t>(work.shared_bytes),
            .starts_early = work.starts_early,
            .cluster = static_cast<uint32_t>(work.cluster)};
  for (size_t axis = 0; axis < 3; ++axis) {
    grid.blocks[axis] =
        std::clamp<int64_t>(sizes(work.blocks[axis]), 1, axis == 0 ? INT32_MAX / work.threads : 65535);
  }
  std::vector<uint64_t> words = {table.address};
  for (const Argument& argument : work.arguments) {
    const auto* buffer = std::get_if<BufferId>(&argument);
    words.push_back(buffer != nullptr ? buffers[*buffer].address : sizes(std::get<Dim>(argument)));
  }
  for (const PlannedTileMap& planned : work.tile_maps) {
    // An empty buffer is never read, but its map must still be valid.
    const DeviceSpan span = buffers[planned.buffer];
    const uint64_t offset = sizes(planned.offset) * planned.element_bytes;
    TileMap map = {offset < span.bytes ? span.address + offset : table.address,
                   planned.element_bytes,
                   sizes(planned.extents),
                   sizes(planned.steps),
                   planned.box,
                   planned.walks};
    for (int64_t& extent : map.extents) extent = std::max<int64_t>(extent, 1);
    for (size_t i = 0; i < map.walks.size(); ++i)
      map.extents[i + 1] = std::max<int64_t>(map.extents[i + 1], 1 + map.walks[i].lower - map.walks[i].upper);
    std::ranges::copy(device.encode(map), std::back_inserter(words));
  }
  return Launch{std::move(kernel), grid, std::move(words)};
}

Extents signature_of(const Step& step, std::span<const DeviceSpan> buffers, SizeEvaluator& sizes) {
  Extents values = {0};
  values.reserve(64);
  const auto add_buffer = [&](BufferId id) {
    values.insert(values.end(),
                  {static_cast<int64_t>(buffers[id].address), static_cast<int64_t>(buffers[id].bytes)});
  };
  const auto add_size = [&](const Dim& size) { values.push_back(sizes(size)); };
  if (const auto* library = std::get_if<LibraryWork>(&step.work)) {
    std::ranges::for_each(library->buffers, add_buffer);
    std::ranges::for_each(library->sizes, add_size);
    return values;
  }
  const auto& work = std::get<KernelWork>(step.work);
  std::ranges::for_each(work.blocks, add_size);
  for (const Argument& argument : work.arguments) {
    const auto* buffer = std::get_if<BufferId>(&argument);
    buffer != nullptr ? add_buffer(*buffer) : add_size(std::get<Dim>(argument));
  }
  for (const PlannedTileMap& map : work.tile_maps) {
    add_buffer(map.buffer);
    add_size(map.offset);
    std::ranges::for_each(map.extents, add_size);
    std::ranges::for_each(map.steps, add_size);
  }
  return values;
}

}  // namespace dg::gpu
