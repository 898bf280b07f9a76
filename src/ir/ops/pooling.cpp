#include "ir/ops/pooling.hpp"

#include <algorithm>
#include <limits>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/faults.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/roi_axis.hpp"
#include "ir/ops/window_taps.hpp"

namespace dg::op {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// Takes one sample into a bin's totals, one for each channel. A sample outside the image counts as 0.
void add_sample(const RoiAlign& align, const Tensor& x, int64_t image, const std::optional<Neighbours>& row,
                const std::optional<Neighbours>& column, std::vector<double>& totals) {
  const auto pixel = [&](int64_t y, int64_t at) {
    return ((((image * x.extent(1)) + y) * x.extent(2)) + at) * x.extent(3);
  };
  for (int corner = 0; corner < 4; ++corner) {
    const bool below = corner >= 2;
    const bool right = corner % 2 == 1;
    for (int64_t channel = 0; channel < std::ssize(totals); ++channel) {
      double part = 0;
      if (row && column) {
        part = (below ? row->weight : 1 - row->weight) * (right ? column->weight : 1 - column->weight) *
               x.float_at(pixel(below ? row->high : row->low, right ? column->high : column->low) + channel);
      }
      totals[channel] = align.maximum ? std::max(totals[channel], part) : totals[channel] + part;
    }
  }
}

template <class Real>
void align_box(const RoiAlign& align, const Tensor& x, int64_t image, const Real* box, const Tensor& result,
               int64_t& written) {
  const RoiAxis<Real> rows(align, box[1], box[3], align.height, x.extent(1));
  const RoiAxis<Real> columns(align, box[0], box[2], align.width, x.extent(2));
  const int64_t samples = rows.samples * columns.samples;
  for (int64_t bin = 0; bin < align.height * align.width; ++bin) {
    std::vector<double> totals(x.extent(3), align.maximum && samples > 0 ? -kInfinity : 0);
    for (int64_t i = 0; i < samples; ++i) {
      check_stop(i);
      add_sample(align, x, image, rows.sample(bin / align.width, i / columns.samples),
                 columns.sample(bin % align.width, i % columns.samples), totals);
    }
    for (const double total : totals) {
      result.set_float(written++,
                       align.maximum ? total : total / static_cast<double>(std::max<int64_t>(samples, 1)));
    }
  }
}

// Pools the taps whose elements lie at first + source * stride.
void pool_taps(Pool::Kind kind, const Tensor& x, const std::vector<Tap>& taps, int64_t first, int64_t stride,
               const Tensor& result, int64_t to) {
  const auto at = [&](const Tap& tap) { return first + (tap.source * stride); };
  if (kind == Pool::Kind::kSum) {
    double total = 0;
    for (const Tap& tap : taps) total += x.float_at(at(tap));
    return result.set_float(to, total);
  }
  const auto best =
      std::ranges::max_element(taps, [&](const Tap& a, const Tap& b) { return key_less(x, at(a), at(b)); });
  if (kind == Pool::Kind::kArgMax) return result.set_int(to, best == taps.end() ? 0 : best->source);
  if (best != taps.end()) return copy_elements(result, to, x, at(*best));
  is_float(x.dtype()) ? result.set_float(to, -kInfinity) : result.set_int(to, lowest_integer(x.dtype()));
}

}  // namespace

Types Pool::infer(InferContext& context) const {
  context.expect_inputs(1);
  const TensorType& x = context.input(0);
  context.expect_rank(0, window.rank() + 2);
  context.expect(
      std::ssize(taps) == window.rank() && std::ranges::all_of(taps, [](int64_t n) { return n > 0; }),
      "each axis needs a positive number of taps");
  context.expect(kind != Kind::kSum || is_float(x.dtype), "only floats are summed");
  return {{kind == Kind::kArgMax ? DType::kI64 : x.dtype, window.infer(context, x.shape.back())}};
}

Traits Pool::traits(const Instruction& /*instruction*/) const {
  return {kind == Kind::kMax ? Precision::kMoves : Precision::kTolerant,
          {{.repeats = true, .skips = true, .most_operations = kFewOperations}},
          false};
}

void Pool::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const int64_t batch = x.extent(0);
  const int64_t channels = x.extents().back();
  for_each_window(window, taps, x.extents(), false, context.sizes,
                  [&](int64_t position, const std::vector<Tap>& inside) {
                    for (int64_t image = 0; image < batch; ++image) {
                      for (int64_t channel = 0; channel < channels; ++channel) {
                        check_stop(channel);
                        pool_taps(kind, x, inside, (image * (x.count() / batch)) + channel, channels, result,
                                  (image * (result.count() / batch)) + (position * channels) + channel);
                      }
                    }
                  });
}

Types RoiAlign::infer(InferContext& context) const {
  context.expect_inputs(3);
  const TensorType& x = context.input(0);
  context.expect(is_float(x.dtype), "it takes floats");
  context.expect(height > 0 && width > 0 && samples >= 0 && samples <= kMostSamples,
                 "its grid is out of range");
  context.expect_rank(0, 4);
  context.expect_dtype(1, x.dtype == DType::kF64 ? DType::kF64 : DType::kF32);
  context.expect_dtype(2, DType::kI64);
  context.expect_rank(2, 1);
  context.require_equal(context.input(1).shape, {context.input(2).shape[0], 4},
                        "the boxes and what the images call for");
  return {{x.dtype, {context.input(1).shape[0], height, width, x.shape[3]}}};
}

Traits RoiAlign::traits(const Instruction& instruction) {
  std::vector<Read> reads(3, {.repeats = true, .most_operations = kFewOperations});
  reads[0].skips = true;
  reads[1].sensitive = true;
  return {Precision::kMoves, std::move(reads), !is_surely_empty(instruction.inputs[2])};
}

void RoiAlign::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const Tensor& boxes = context.inputs[1];
  const Tensor result = context.add_result();
  IndexChecker checker(x.extent(0), false);
  const Extents images = context.inputs[2].ints();
  for (const int64_t image : images) checker(image);
  checker.throw_if_failed(context.instruction);
  int64_t written = 0;
  for (size_t i = 0; i < images.size(); ++i) {
    if (boxes.dtype() == DType::kF64) {
      align_box(*this, x, images[i], boxes.data<double>() + (4 * i), result, written);
    } else {
      align_box(*this, x, images[i], boxes.data<float>() + (4 * i), result, written);
    }
  }
}

}  // namespace dg::op
