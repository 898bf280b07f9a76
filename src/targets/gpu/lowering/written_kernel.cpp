#include <algorithm>
#include <bit>

#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {

WrittenKernel::WrittenKernel(Lowering& lowering, const Instruction& instruction, const std::string& name,
                             int threads, const std::string& header)
    : kernel(lowering.plan, {name, "", instruction.origins}, threads), code(kernel, lowering.stored) {
  kernel.covers(instruction);
  if (header.empty()) return;
  kernel.include(header);
  kernel.cooperative();
}

void WrittenKernel::open_lambda(const std::string& name, const std::string& parameters,
                                const std::string& result) {
  code.open(cat("const auto ", name, " = [=](", parameters, ") -> ", result));
}

int power_of_two(int64_t count, int low, int high) {
  return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::clamp<int64_t>(count, low, high))));
}

Shape without_axes(Shape shape, const Extents& axes) {
  for (const int64_t axis : axes) shape[axis] = 1;
  return shape;
}

Index index_in_row(CodeScope& code, const Shape& shape, const Extents& axes, const std::string& row,
                   const std::string& position) {
  const Shape others = without_axes(shape, axes);
  Shape along;
  for (const int64_t axis : axes) along.push_back(shape[axis]);
  const Index outer = code.index_of(others, code.index(row, element_count(others)));
  const Index inner = code.index_of(along, code.index(position, element_count(along)));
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

}  // namespace dg::gpu
