#include "targets/cpu/store.hpp"

#include <algorithm>
#include <optional>

#include "base/threads.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {
namespace {

// A transpose that moves the last axis, as a stack of matrices whose rows lie along the source's last axis
// and whose columns lie along the result's.
struct Transposition {
  struct Side {
    int64_t extent;
    int64_t from;  // the stride in the source
    int64_t to;    // and in the result
  };

  Value source;
  std::vector<Side> others;
  Side down;
  Side across;
};

std::optional<Transposition> transposition_of(Value value, const Frame& frame) {
  constexpr int64_t kLeastMatrix = 64;
  value = skip_reshapes(value, frame);
  const auto* transpose = value.as<op::Transpose>();
  if (transpose == nullptr || frame.is_at_hand(value)) return std::nullopt;
  const Extents extents = frame.extents(value);
  const Extents from = strides_of(frame.extents(value.input(0)));
  const Extents to = strides_of(extents);
  std::vector<Transposition::Side> sides;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    Transposition::Side side = {extents[axis], from[transpose->permutation[axis]], to[axis]};
    if (side.extent == 1) continue;
    if (!sides.empty() && sides.back().from == side.from * side.extent) {
      side.extent *= sides.back().extent;
      sides.pop_back();
    }
    sides.push_back(side);
  }
  if (sides.empty() || sides.back().from == 1) return std::nullopt;
  Transposition found = {value.input(0), {}, sides.back(), {}};
  sides.pop_back();
  for (const Transposition::Side& side : sides)
    (side.from == 1 ? found.across : found.others.emplace_back()) = side;
  return found.down.extent * found.across.extent >= kLeastMatrix ? std::optional(found) : std::nullopt;
}

// A tile is a rectangle, so that both its reads and its writes use whole lines of the cache.
void store_transposed(const Transposition& matrices, const Frame& frame, const Tensor& result) {
  // One that is only copied need not fit a reader's tile.
  const bool is_copied = frame.is_at_hand(skip_reshapes(matrices.source, frame));
  const int64_t area = is_copied ? 16 * kTile : kTile;
  const int64_t least = is_copied ? 128 : 16;
  const Transposition::Side& down = matrices.down;
  const Transposition::Side& across = matrices.across;
  const int64_t height = std::min(down.extent, std::max(least, area / across.extent));
  const int64_t breadth = std::min(across.extent, area / height);
  std::vector<Transposition::Side> grid = matrices.others;
  grid.push_back({(down.extent + height - 1) / height, height * down.from, height});
  grid.push_back({(across.extent + breadth - 1) / breadth, breadth, breadth * across.to});
  // The inner loop is along the shorter side, whose few streams then go on from tile to tile.
  const size_t down_axis = grid.size() - (down.extent < across.extent ? 1 : 2);
  const size_t across_axis = (2 * grid.size()) - 3 - down_axis;
  if (down_axis > across_axis) std::swap(grid[down_axis], grid[across_axis]);
  Extents tiles;
  for (const Transposition::Side& side : grid) tiles.push_back(side.extent);
  const size_t width = size_of(result.dtype());
  parallel_for(element_count(tiles), height * breadth, [&](int64_t begin, int64_t end) {
    const std::unique_ptr<Reader> reader = make_reader(matrices.source, frame);
    const TileBuffer buffer;
    Positions tile;
    Extents place = index_at(begin, tiles);
    for (int64_t number = begin; number < end; ++number, next_index(place, tiles)) {
      int64_t from = 0;
      int64_t to = 0;
      for (size_t axis = 0; axis < grid.size(); ++axis) {
        from += place[axis] * grid[axis].from;
        to += place[axis] * grid[axis].to;
      }
      const int64_t rows = std::min(height, down.extent - (place[down_axis] * height));
      const int64_t columns = std::min(breadth, across.extent - (place[across_axis] * breadth));
      std::byte* target = result.data() + (to * width);
      if (const Slab* slab = reader->slab()) {
        copy_block(target, across.to, slab->data, {from, rows, down.from, columns, 1}, width);
        continue;
      }
      tile.clear();
      if (columns == down.from) tile.add({from, rows * columns});
      for (int64_t row = 0; row < rows && columns != down.from; ++row)
        tile.add({from + (row * down.from), columns});
      copy_block(target, across.to, reader->read(tile, buffer.data()), {0, rows, columns, columns, 1}, width);
    }
  });
}

}  // namespace

void store(Value value, Frame& frame) {
  if (value.as<op::Parameter>() != nullptr || frame.find(value) != nullptr) return;
  const Tensor result = frame.allocate(value);
  const size_t width = size_of(result.dtype());
  if (const auto matrices = result.count() > 0 ? transposition_of(value, frame) : std::nullopt) {
    store_transposed(*matrices, frame, result);
  } else {
    parallel_for(result.count(), 1, [&](int64_t begin, int64_t end) {
      frame.kept->get(value, result.count(), frame)
          ->read_range(begin, end, result.data() + (begin * width), width);
    });
  }
  frame.set(value, result);
}

Replay bind_reader(Value value, const Tensor& memory, Frame& frame) {
  const std::shared_ptr<Reader> reader = make_reader(value, frame);
  frame.set(value, memory);
  return [reader, memory, &frame] {
    reader->rebind(frame);
    reader->read_range(0, memory.count(), memory.data(), size_of(memory.dtype()));
  };
}

}  // namespace dg::cpu
