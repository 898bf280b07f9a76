#include "ir/ops/pooling.hpp"

#include <algorithm>
#include <array>
#include <limits>

#include "base/stop.hpp"
#include "ir/faults.hpp"
#include "ir/ops/roi_axis.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/threads.hpp"

namespace dg::cpu {
namespace {

// The pixel of `x` under a tap of the window at `place`, which is (image, spatial...); -1 if it is outside.
int64_t pixel_under(const Window& window, const Extents& pads, const Tensor& x, const Extents& place,
                    const Extents& tap) {
  int64_t pixel = place[0];
  for (size_t axis = 0; axis < tap.size(); ++axis) {
    const int64_t at =
        (place[axis + 1] * window.strides[axis]) + (tap[axis] * window.dilations[axis]) - pads[axis];
    if (at < 0 || at >= x.extents()[axis + 1]) return -1;
    pixel = (pixel * x.extents()[axis + 1]) + at;
  }
  return pixel;
}

// oneDNN's pooling drops NaN, and has another value for a window that lies outside the input.
void pool(const Instruction& instruction, Frame& frame) {
  const op::Pool& pool = *instruction.as<op::Pool>();
  const Tensor x = frame.tensor(instruction.inputs[0]);
  // The reference does not visit the taps outside the input, which here would be nearly all.
  if (element_count(pool.taps) / 64 > product(x.extents(), 1, x.rank() - 1))
    return frame.evaluate(instruction);
  const Tensor result = frame.allocate(instruction.result());
  const Extents pads = frame.sizes.evaluate(pool.window.pads);
  const Extents places(result.extents().begin(), result.extents().end() - 1);
  const int64_t channels = x.extents().back();
  const bool sums = pool.kind == op::Pool::Kind::kSum;
  const Kernel combine = kernels().pointwise(sums ? Fn::kAdd : Fn::kMax, DType::kF32);
  parallel_for(element_count(places), channels * element_count(pool.taps), [&](int64_t begin, int64_t end) {
    Extents place = strides_of(places);
    for (size_t axis = 0; axis < place.size(); ++axis) place[axis] = begin / place[axis] % places[axis];
    Extents tap(pool.taps.size());
    for (int64_t pixel = begin; pixel < end; ++pixel, next_index(place, places)) {
      float* totals = result.data<float>() + (pixel * channels);
      std::fill_n(totals, channels, sums ? 0 : -std::numeric_limits<float>::infinity());
      do {
        const int64_t source = pixel_under(pool.window, pads, x, place, tap);
        if (source < 0) continue;
        const std::array<const void*, 2> operands = {totals, x.data<float>() + (source * channels)};
        combine(totals, operands.data(), channels);
      } while (next_index(tap, pool.taps));
    }
  });
  frame.set(instruction.result(), result);
}

void add_sample(const float* image, int64_t width, int64_t channels, const op::Neighbours& row,
                const op::Neighbours& column, double share, float* totals) {
  for (const auto& [y, weight] : {std::pair(row.low, 1 - row.weight), std::pair(row.high, row.weight)}) {
    const float* left = image + (((y * width) + column.low) * channels);
    const float* right = image + (((y * width) + column.high) * channels);
    const auto on_left = static_cast<float>(share * weight * (1 - column.weight));
    const auto on_right = static_cast<float>(share * weight * column.weight);
    for (int64_t at = 0; at < channels; ++at) totals[at] += (on_left * left[at]) + (on_right * right[at]);
  }
}

void align_box(const op::RoiAlign& align, const Tensor& x, int64_t image, const float* box, float* bins) {
  const op::RoiAxis<float> rows(align, box[1], box[3], align.height, x.extent(1));
  const op::RoiAxis<float> columns(align, box[0], box[2], align.width, x.extent(2));
  const int64_t samples = rows.samples * columns.samples;
  const int64_t channels = x.extent(3);
  const float* pixels = x.data<float>() + (image * product(x.extents(), 1));
  for (int64_t bin = 0; bin < align.height * align.width; ++bin, bins += channels) {
    std::fill_n(bins, channels, 0);
    for (int64_t i = 0; i < samples; ++i) {
      check_stop(i + 1);
      const auto row = rows.sample(bin / align.width, i / columns.samples);
      const auto column = columns.sample(bin % align.width, i % columns.samples);
      if (row && column) add_sample(pixels, x.extent(2), channels, *row, *column, 1.0 / samples, bins);
    }
  }
}

void roi_align(const Instruction& instruction, Frame& frame) {
  const std::vector<Tensor> inputs = frame.tensors(instruction.inputs);
  const Extents images = inputs[2].ints();
  IndexChecker check(inputs[0].extent(0), false);
  for (const int64_t image : images) check(image);
  check.throw_if_failed(instruction);
  const Tensor result = frame.allocate(instruction.result());
  const int64_t each = product(result.extents(), 1);
  parallel_for(std::ssize(images), each, [&](int64_t begin, int64_t end) {
    for (int64_t box = begin; box < end; ++box) {
      align_box(*instruction.as<op::RoiAlign>(), inputs[0], images[box], inputs[1].data<float>() + (4 * box),
                result.data<float>() + (box * each));
    }
  });
  frame.set(instruction.result(), result);
}

}  // namespace

std::optional<Operation> pooling_operation(const Instruction& instruction) {
  const auto* align = instruction.as<op::RoiAlign>();
  auto* run = align != nullptr && !align->maximum ? roi_align : nullptr;
  if (instruction.as<op::Pool>()) run = pool;
  if (run == nullptr || instruction.result().dtype() != DType::kF32) return std::nullopt;
  return Operation{[run, &instruction](Frame& frame) { run(instruction, frame); }};
}

}  // namespace dg::cpu
