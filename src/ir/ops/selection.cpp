#include "ir/ops/selection.hpp"

#include <algorithm>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/lanes.hpp"

namespace dg::op {
namespace {

Extents true_positions(const Tensor& mask) {
  Extents positions;
  for (int64_t i = 0; i < mask.count(); ++i) {
    check_stop(i);
    if (mask.data<uint8_t>()[i] != 0) positions.push_back(i);
  }
  return positions;
}

// Keeps the `count` best of these offsets into `keys`, best first.
void keep_best(Extents& offsets, const Tensor& keys, int64_t count, bool largest) {
  int64_t comparisons = 0;
  std::ranges::partial_sort(offsets, offsets.begin() + count, [&](int64_t a, int64_t b) {
    check_stop(comparisons++);
    if (key_less(keys, a, b)) return !largest;
    return key_less(keys, b, a) ? largest : a < b;
  });
  offsets.resize(count);
}

struct Box {
  float low_y;
  float low_x;
  float high_y;
  float high_x;

  float area() const { return (high_y - low_y) * (high_x - low_x); }
};

Box read_box(const float* numbers, bool centered) {
  if (centered) {
    return {numbers[1] - (numbers[3] / 2), numbers[0] - (numbers[2] / 2), numbers[1] + (numbers[3] / 2),
            numbers[0] + (numbers[2] / 2)};
  }
  return {std::min(numbers[0], numbers[2]), std::min(numbers[1], numbers[3]),
          std::max(numbers[0], numbers[2]), std::max(numbers[1], numbers[3])};
}

bool overlaps_by_more(const Box& a, const Box& b, float threshold) {
  const float height = std::min(a.high_y, b.high_y) - std::max(a.low_y, b.low_y);
  const float width = std::min(a.high_x, b.high_x) - std::max(a.low_x, b.low_x);
  if (!(height > 0 && width > 0)) return false;
  const float intersection = height * width;
  return intersection / (a.area() + b.area() - intersection) > threshold;
}

}  // namespace

Types NonZero::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_dtype(0, DType::kBool);
  context.expect_rank(0, 1);
  return {{DType::kI64, {context.new_size(context.input(0).shape[0])}}};
}

Traits NonZero::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {{.most_operations = 2 * kFewOperations}}, false};
}

void NonZero::evaluate(EvalContext& context) const {
  const Extents positions = true_positions(context.inputs[0]);
  context.define(0, std::ssize(positions));
  std::ranges::copy(positions, context.add_result().data<int64_t>());
}

Types TopK::infer(InferContext& context) const {
  context.expect_inputs(1);
  TensorType values = context.input(0);
  context.expect_axis(axis, values.rank());
  context.require(both(less_equal(0, k), less_equal(k, values.shape[axis])),
                  "k is {}, but the axis has {} elements", {k, values.shape[axis]});
  values.shape[axis] = k;
  return {values, {DType::kI64, values.shape}};
}

Traits TopK::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {{.most_operations = kFewOperations}}, false};
}

void TopK::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const Tensor values = context.add_result();
  const Tensor indices = context.add_result();
  const Lanes from(x.extents(), axis);
  const Lanes to(values.extents(), axis);
  for (int64_t lane = 0; lane < from.count(); ++lane) {
    Extents offsets;
    for (int64_t i = 0; i < from.length; ++i) offsets.push_back(from.offset(lane, i));
    keep_best(offsets, x, to.length, largest);
    for (int64_t i = 0; i < to.length; ++i) {
      copy_elements(values, to.offset(lane, i), x, offsets[i]);
      indices.set_int(to.offset(lane, i), (offsets[i] - from.offset(lane, 0)) / from.inner);
    }
  }
}

Types SelectTopK::infer(InferContext& context) const {
  context.expect(!limits.empty(), "it has no segment");
  context.expect_inputs(2 * limits.size());
  const DType dtype = context.input(1).dtype;
  Types results;
  for (size_t segment = 0; segment < limits.size(); ++segment) {
    const size_t mask = 2 * segment;
    context.expect_dtype(mask, DType::kBool);
    context.expect_rank(mask, 1);
    context.expect_dtype(mask + 1, dtype);
    context.require_equal(context.input(mask).shape, context.input(mask + 1).shape, "the mask and the keys");
    context.require(less_equal(0, limits[segment]), "the limit {} is negative", {limits[segment]});
    const Dim kept = min(limits[segment], context.new_size(context.input(mask).shape[0]));
    results.push_back({dtype, {kept}});
    results.push_back({DType::kI64, {kept}});
  }
  return results;
}

Traits SelectTopK::traits(const Instruction& instruction) {
  return {Precision::kSensitive, std::vector<Read>(instruction.inputs.size(), {.skips = true}), false};
}

void SelectTopK::evaluate(EvalContext& context) const {
  for (size_t segment = 0; segment < limits.size(); ++segment) {
    const Tensor& keys = context.inputs[(2 * segment) + 1];
    Extents positions = true_positions(context.inputs[2 * segment]);
    context.define(segment, std::ssize(positions));
    const Tensor values = context.add_result();
    keep_best(positions, keys, values.count(), largest);
    for (int64_t i = 0; i < values.count(); ++i) copy_elements(values, i, keys, positions[i]);
    std::ranges::copy(positions, context.add_result().data<int64_t>());
  }
}

Types Nms::infer(InferContext& context) const {
  context.expect(context.input_count() == 3 || context.input_count() == 4, "it takes 3 or 4 inputs");
  for (size_t i = 0; i < context.input_count(); ++i) {
    context.expect_dtype(i, DType::kF32);
    context.expect_rank(i, i < 2 ? 3 : 0);
  }
  const Shape& scores = context.input(1).shape;
  context.require_equal(context.input(0).shape, {scores[0], scores[2], 4},
                        "the boxes and what the scores call for");
  const Dim most = min(scores[0] * scores[1] * clamp(per_class, 0, scores[2]), limit);
  return {{DType::kI64, {context.new_size(most), 3}}};
}

Traits Nms::traits(const Instruction& instruction) {
  return {Precision::kSensitive,
          std::vector<Read>(instruction.inputs.size(), {.skips = true, .most_operations = kFewOperations}),
          false};
}

void Nms::evaluate(EvalContext& context) const {
  const Tensor& scores = context.inputs[1];
  const float threshold = *context.inputs[2].data<float>();
  const int64_t classes = scores.extent(1);
  const int64_t count = scores.extent(2);
  const int64_t most_of_class = context.size(per_class);
  const int64_t most_rows = context.size(limit);
  Extents rows;
  for (int64_t list = 0; list < scores.extent(0) * classes; ++list) {
    Extents order;
    for (int64_t at = list * count; at < (list + 1) * count; ++at) {
      if (context.inputs.size() == 3 || scores.float_at(at) > context.inputs[3].float_at(0))
        order.push_back(at);
    }
    keep_best(order, scores, std::ssize(order), true);
    const int64_t image = list / classes;
    std::vector<Box> kept;
    for (const int64_t at : order) {
      check_stop();
      if (std::ssize(kept) >= most_of_class || std::ssize(rows) / 3 >= most_rows) break;
      const Box box =
          read_box(context.inputs[0].data<float>() + (4 * ((image * count) + (at % count))), centered);
      if (std::ranges::any_of(kept,
                              [&](const Box& other) { return overlaps_by_more(other, box, threshold); }))
        continue;
      kept.push_back(box);
      rows.insert(rows.end(), {image, list % classes, at % count});
    }
  }
  context.define(0, std::ssize(rows) / 3);
  std::ranges::copy(rows, context.add_result().data<int64_t>());
}

}  // namespace dg::op
