#include <algorithm>
#include <bit>

#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {

BufferId Lowering::add_result(size_t index) {
  const Value result = fusion.result(index);
  const auto destination = destinations.find(result);
  if (destination == destinations.end()) return bindings.stored[result] = plan.add_arena(result.type());
  plan.make_room(destination->second, result.count());
  return bindings.stored[result] = destination->second;
}

FusionKernel::FusionKernel(Lowering& lowering, const std::string& name, int threads,
                           const std::string& header)
    : kernel(lowering.plan, {name, "", lowering.fusion.origins}, threads, &lowering.fusion),
      code(kernel, lowering.bindings) {
  if (header.empty()) return;
  kernel.include(header);
  kernel.cooperative();
}

void for_own_section(CodeScope& code, size_t count, const std::function<void(size_t)>& write) {
  for (size_t i = 0; i < count; ++i)
    code.when(count == 1 ? "" : cat("block_id(1) == ", i), [&] { write(i); });
}

int power_of_two(int64_t count, int low, int high) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, low, high))));
}

Dim most_parts(const PlanBuilder& plan, const Dim& rows, const Dim& length, int tile, int most) {
  return plan.bound(rows) == 1
             ? clamp(ceil_div(plan.bound(length), tile), 1, most)
             : max(plan.bound(rows),
                   min(min(plan.bound(rows), most) * min(ceil_div(plan.bound(length), tile), most), most));
}

Shape without_axes(Shape shape, const Extents& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Index index_in_row(CodeScope& code, const Shape& shape, const Extents& axes, const Dim& row,
                   const Dim& position) {
  const Shape others = without_axes(shape, axes);
  Shape along;
  for (const int64_t axis : axes) along.push_back(shape[axis]);
  const Index outer = code.index_of(others, row);
  const Index inner = code.index_of(along, position);
  Shape coordinates = outer.coordinates;
  for (size_t i = 0; i < axes.size(); ++i) coordinates[axes[i]] = inner.coordinates[i];
  Index index = index_at(shape, coordinates);
  // With run-time sizes the simplifier cannot put the coordinates together again.
  if (!axes.empty() && axes.back() - axes.front() + 1 == std::ssize(axes)) {
    const Dim after = element_count(axes_of(shape, axes.back() + 1, std::ssize(shape)));
    index.offset = (floor_div(outer.offset, after) * element_count(along) + inner.offset) * after +
                   floor_mod(outer.offset, after);
  }
  return index;
}

Index index_in_row(CodeScope& code, const Shape& shape, int64_t axis, const Code& row, const Code& position) {
  const Dim number = code.index(row, element_count(without_axes(shape, {axis})));
  return index_in_row(code, shape, {axis}, number, code.index(position, shape[axis]));
}

}  // namespace dg::gpu
