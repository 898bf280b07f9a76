#include "ir/ops/window.hpp"

#include <algorithm>

#include "ir/infer_context.hpp"
#include "ir/ops/window_taps.hpp"

namespace dg {

Fields Window::fields(Fields own) {
  own.insert(own.end(),
             {{"strides", &strides}, {"dilations", &dilations}, {"pads", &pads}, {"output", &output}});
  return own;
}

Shape Window::infer(InferContext& context, const Dim& channels) const {
  context.expect_rank(0, rank() + 2);
  context.expect(
      strides.size() == output.size() && dilations.size() == output.size() && pads.size() == output.size(),
      "the window needs a stride, a dilation and a pad for each axis");
  const auto is_usable = [](int64_t step) { return step > 0 && step < (int64_t{1} << 31); };
  context.expect(std::ranges::all_of(strides, is_usable) && std::ranges::all_of(dilations, is_usable),
                 "strides and dilations must be positive 32-bit numbers");
  for (const Dim& size : output) {
    context.require(less_equal(0, size), "the input is smaller than the window, giving the size {}", {size});
  }
  return joined(joined({context.input(0).shape[0]}, output), {channels});
}

void for_each_window(const Window& window, const Extents& taps, const Extents& input, bool transposed,
                     const SizeValues& sizes,
                     const std::function<void(int64_t, const std::vector<Tap>&)>& visit) {
  const Extents output = sizes.evaluate(window.output);
  const Extents pads = sizes.evaluate(window.pads);
  const int64_t positions = element_count(output);
  element_count(taps);  // throws if their numbers would overflow
  Extents at(output.size(), 0);
  std::vector<Tap> inside;
  std::vector<Tap> before;
  for (int64_t position = 0; position < positions; ++position, next_index(at, output)) {
    inside = {{0, 0}};
    for (size_t axis = 0; axis < output.size(); ++axis) {
      const int64_t stride = window.strides[axis];
      const int64_t dilation = window.dilations[axis];
      const int64_t extent = input[axis + 1];
      const int64_t start = transposed ? at[axis] + pads[axis] : (at[axis] * stride) - pads[axis];
      // A pool's window may be far larger than the input, so the taps outside are not even counted.
      const int64_t first = transposed || start >= 0 ? 0 : ((-start - 1) / dilation) + 1;
      std::swap(before, inside);
      inside.clear();
      for (const Tap& outer : before) {
        for (int64_t tap = first; tap < taps[axis]; ++tap) {
          int64_t from = transposed ? start - (tap * dilation) : start + (tap * dilation);
          if (from < 0 || (!transposed && from >= extent)) break;
          if (transposed) from = from % stride == 0 ? from / stride : extent;
          if (from < extent)
            inside.push_back({(outer.tap * taps[axis]) + tap, (outer.source * extent) + from});
        }
      }
    }
    visit(position, inside);
  }
}

}  // namespace dg
