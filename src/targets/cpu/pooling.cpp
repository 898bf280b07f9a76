#include "ir/ops/pooling.hpp"

#include <algorithm>

#include "base/stop.hpp"
#include "base/threads.hpp"
#include "ir/faults.hpp"
#include "ir/ops/roi_axis.hpp"
#include "targets/cpu/blocks.hpp"
#include "targets/cpu/kernels.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reduction.hpp"

namespace dg::cpu {
namespace {

// Null for what is left to the reference evaluation.
Kernel pool_kernel(const op::Pool& pool, DType dtype) {
  if (pool.kind == op::Pool::Kind::kArgMax || pool.taps.empty()) return nullptr;
  return kernels().pointwise(pool.kind == op::Pool::Kind::kSum ? Fn::kAdd : Fn::kMax, dtype);
}

// The taps of one axis that lie in [low, high), when the first lies at `first`.
struct TapRange {
  TapRange(const op::Pool& pool, size_t axis, int64_t first, int64_t low, int64_t high) {
    const int64_t dilation = pool.window.dilations[axis];
    const auto taps_before = [&](int64_t limit) {
      const int64_t distance = std::max<int64_t>(limit - first, 0);
      return std::min(dilation == 1 ? distance : (distance + dilation - 1) / dilation, pool.taps[axis]);
    };
    begin = taps_before(low);
    end = taps_before(high);
  }

  int64_t begin;
  int64_t end;
};

// Pools a line of the result at a time: first whole lines of the input into one, and then along that. So the
// kernel's loops are long however few the channels are. It serves one thread.
class LinePooler {
 public:
  LinePooler(const op::Pool& pool, const Extents& pads, const Tensor& x, const Tensor& y)
      : pool_(pool),
        pads_(pads),
        x_(x),
        last_(pool.taps.size() - 1),
        width_(size_of(x.dtype())),
        channels_(x.extents().back()),
        length_(x.extent(last_ + 1)),
        outputs_(y.extent(last_ + 1)),
        kernel_(pool_kernel(pool, x.dtype())),
        blank_(identity_of(pool.kind == op::Pool::Kind::kSum ? Reduction::kSum : Reduction::kMax, x.dtype())),
        line_(x.dtype(), {length_, channels_}) {}

  // `place` is the image, and the line's coordinates.
  void pool(const Extents& place, std::byte* to) {
    constexpr int64_t kFewChannels = 16;
    constexpr int64_t kShortStride = 4;
    pooled_ = nullptr;
    if (x_.count() > 0) add_lines(place, 0, place[0]);
    const int64_t stride = pool_.window.strides[last_];
    if (pooled_ == nullptr) return clear(to, outputs_);
    if (stride == 1) return slide(to, outputs_);
    if (channels_ >= kFewChannels || stride > kShortStride) return pool_each_pixel(to);
    const int64_t span = ((outputs_ - 1) * stride) + 1;
    if (every_.count() == 0) every_ = Tensor(x_.dtype(), {span, channels_});
    slide(every_.data(), span);
    copy_block(to, channels_, every_.data(), {0, channels_, 1, outputs_, stride * channels_}, width_);
  }

 private:
  size_t bytes_of(int64_t pixels) const { return pixels * channels_ * width_; }

  void clear(std::byte* to, int64_t pixels) const {
    copy_block(to, 0, blank_.data(), {0, pixels * channels_, 0}, width_);
  }

  void add_lines(const Extents& place, size_t axis, int64_t line) {
    if (axis == last_) {
      const std::byte* source = x_.data() + bytes_of(line * length_);
      if (pooled_ != nullptr) combine(kernel_, line_.data(), pooled_, source, line_.count());
      pooled_ = pooled_ != nullptr ? line_.data() : source;
      return;
    }
    const int64_t extent = x_.extent(axis + 1);
    const int64_t first = (place[axis + 1] * pool_.window.strides[axis]) - pads_[axis];
    const TapRange taps(pool_, axis, first, 0, extent);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap)
      add_lines(place, axis + 1, (line * extent) + first + (tap * pool_.window.dilations[axis]));
  }

  // The windows at that many neighbouring positions, a tap at a time.
  void slide(std::byte* to, int64_t count) const {
    clear(to, count);
    const TapRange taps(pool_, last_, -pads_[last_], 1 - count, length_);
    for (int64_t tap = taps.begin; tap < taps.end; ++tap) {
      check_stop(tap + 1);
      const int64_t shift = (tap * pool_.window.dilations[last_]) - pads_[last_];
      const int64_t begin = std::max<int64_t>(-shift, 0);
      std::byte* totals = to + bytes_of(begin);
      combine(kernel_, totals, totals, pooled_ + bytes_of(begin + shift),
              (std::min(count, length_ - shift) - begin) * channels_);
    }
  }

  void pool_each_pixel(std::byte* to) const {
    clear(to, outputs_);
    for (int64_t pixel = 0; pixel < outputs_; ++pixel, to += bytes_of(1)) {
      check_stop(pixel + 1);
      const int64_t first = (pixel * pool_.window.strides[last_]) - pads_[last_];
      const TapRange taps(pool_, last_, first, 0, length_);
      for (int64_t tap = taps.begin; tap < taps.end; ++tap)
        combine(kernel_, to, to, pooled_ + bytes_of(first + (tap * pool_.window.dilations[last_])),
                channels_);
    }
  }

  const op::Pool& pool_;
  const Extents& pads_;
  const Tensor& x_;
  size_t last_;  // of the window's axes
  size_t width_;
  int64_t channels_;
  int64_t length_;
  int64_t outputs_;
  Kernel kernel_;
  Tensor blank_;
  Tensor line_;
  Tensor every_;  // the windows of a line at a stride of 1
  const std::byte* pooled_ = nullptr;
};

// oneDNN's pooling drops NaN, and has another value for a window that lies outside the input.
void pool(const Instruction& instruction, Frame& frame) {
  const op::Pool& pool = *instruction.as<op::Pool>();
  const Tensor x = frame.tensor(instruction.inputs[0]);
  const Tensor result = frame.allocate(instruction.result());
  frame.set(instruction.result(), result);
  if (result.count() == 0) return;
  const Extents pads = frame.sizes.evaluate(pool.window.pads);
  const Extents places(result.extents().begin(), result.extents().end() - 2);
  const int64_t each = product(result.extents(), result.rank() - 2);
  const int64_t taps = std::min(element_count(pool.taps), product(x.extents(), 1, x.rank() - 1));
  parallel_for(element_count(places), each * taps, [&](int64_t begin, int64_t end) {
    Extents place = index_at(begin, places);
    LinePooler pooler(pool, pads, x, result);
    for (int64_t line = begin; line < end; ++line, next_index(place, places))
      pooler.pool(place, result.data() + (line * each * size_of(x.dtype())));
  });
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
  const auto* window = instruction.as<op::Pool>();
  if (window != nullptr && pool_kernel(*window, instruction.result().dtype()) != nullptr)
    return operation_of(instruction, pool, false);
  if (align == nullptr || align->maximum || instruction.result().dtype() != DType::kF32) return std::nullopt;
  return operation_of(instruction, roi_align, false);
}

}  // namespace dg::cpu
