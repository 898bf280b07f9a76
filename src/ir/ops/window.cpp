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
  const int64_t tap_count = element_count(taps);
  const int64_t positions = element_count(output);
  Extents at(output.size(), 0);
  Extents tap(output.size(), 0);
  std::vector<Tap> inside;
  for (int64_t position = 0; position < positions; ++position, next_index(at, output)) {
    inside.clear();
    for (int64_t number = 0; number < tap_count; ++number, next_index(tap, taps)) {
      int64_t source = 0;
      for (size_t axis = 0; axis < output.size() && source >= 0; ++axis) {
        const int64_t stride = window.strides[axis];
        const int64_t reach = (tap[axis] * window.dilations[axis]) - pads[axis];
        int64_t from = (at[axis] * stride) + reach;
        if (transposed) from = (at[axis] - reach) % stride == 0 ? (at[axis] - reach) / stride : -1;
        source = from >= 0 && from < input[axis + 1] ? (source * input[axis + 1]) + from : -1;
      }
      if (source >= 0) inside.push_back({number, source});
    }
    visit(position, inside);
  }
}

}  // namespace dg
