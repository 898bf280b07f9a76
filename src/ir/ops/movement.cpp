#include "ir/ops/movement.hpp"

#include <algorithm>
#include <numeric>

#include "base/text.hpp"
#include "base/threads.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/lanes.hpp"

namespace dg::op {
namespace {

template <class Word>
void copy_row(std::byte* to, const std::byte* from, int64_t count, int64_t stride) {
  for (int64_t i = 0; i < count; ++i)
    std::copy_n(from + (i * stride * int64_t{sizeof(Word)}), sizeof(Word), to + (i * sizeof(Word)));
}

// Fills `to` with the elements of `from` at start + index . strides.
void copy_strided(const Tensor& to, const Tensor& from, int64_t start, const Extents& strides) {
  if (to.count() == 0) return;
  if (to.rank() == 0) return copy_elements(to, 0, from, start);
  const auto width = static_cast<int64_t>(size_of(to.dtype()));
  const auto copy =
      width == 4 ? copy_row<uint32_t>
                 : (width == 8 ? copy_row<uint64_t> : (width == 2 ? copy_row<uint16_t> : copy_row<uint8_t>));
  const int64_t length = to.extents().back();
  const Extents outer(to.extents().begin(), to.extents().end() - 1);
  parallel_for(to.count() / length, length, [&](int64_t first, int64_t end) {
    Extents index = strides_of(outer);
    for (size_t axis = 0; axis < index.size(); ++axis) index[axis] = first / index[axis] % outer[axis];
    for (int64_t row = first; row < end; ++row, next_index(index, outer)) {
      const int64_t offset = std::inner_product(index.begin(), index.end(), strides.begin(), start);
      copy(to.data() + (row * length * width), from.data() + (offset * width), length, strides.back());
    }
  });
}

void require_sizes(InferContext& context, const Shape& shape) {
  for (const Dim& size : shape) context.require(less_equal(0, size), "the size {} is negative", {size});
}

std::string placeholders(const Shape& shape) {
  return cat('[', join(std::vector<std::string>(shape.size(), "{}")), ']');
}

}  // namespace

Value without_reshapes(Value value) {
  while (value.as<Reshape>() != nullptr) value = value.input(0);
  return value;
}

Types Reshape::infer(InferContext& context) const {
  context.expect_inputs(1);
  const TensorType& x = context.input(0);
  require_sizes(context, shape);
  if (const Dim fits = equal(x.count(), element_count(shape)); !provably(fits)) {
    context.require(fits, cat("cannot reshape ", placeholders(x.shape), " to ", placeholders(shape)),
                    joined(x.shape, shape));
  }
  return {{x.dtype, shape}};
}

Traits Reshape::traits(const Instruction& /*instruction*/) { return {Precision::kMoves, {Read{}}, false}; }

void Reshape::evaluate(EvalContext& context) const {
  context.results.push_back(context.inputs[0].reshaped(context.sizes.evaluate(shape)));
}

Types Transpose::infer(InferContext& context) const {
  context.expect_inputs(1);
  const TensorType& x = context.input(0);
  Extents axes(x.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  if (!std::ranges::is_permutation(axes, permutation))
    context.expect(false, cat(permutation, " does not permute its axes"));
  Shape shape;
  for (const int64_t axis : permutation) shape.push_back(x.shape[axis]);
  return {{x.dtype, shape}};
}

Traits Transpose::traits(const Instruction& /*instruction*/) { return {Precision::kMoves, {Read{}}, false}; }

void Transpose::evaluate(EvalContext& context) const {
  const Extents dense = strides_of(context.inputs[0].extents());
  Extents strides, extents, moved;
  for (const int64_t axis : permutation) {
    strides.push_back(dense[axis]);
    if (extents.emplace_back(context.inputs[0].extent(axis)) != 1) moved.push_back(axis);
  }
  if (std::ranges::is_sorted(moved)) return context.results.push_back(context.inputs[0].reshaped(extents));
  copy_strided(context.add_result(), context.inputs[0], 0, strides);
}

Types Broadcast::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_rank(0, std::ssize(shape));
  const TensorType& x = context.input(0);
  require_sizes(context, shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& from = x.shape[axis];
    if (from == 1 || from == shape[axis]) continue;
    context.require(either(equal(from, shape[axis]), equal(from, 1)),
                    cat("on axis ", axis, ", cannot broadcast the size {} to {}"), {from, shape[axis]});
  }
  return {{x.dtype, shape}};
}

Traits Broadcast::traits(const Instruction& instruction) {
  return {Precision::kMoves,
          {{.skips = may_vanish(instruction.inputs[0].count(), instruction.result().count())}},
          false};
}

void Broadcast::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  Extents strides = strides_of(x.extents());
  for (int64_t axis = 0; axis < x.rank(); ++axis) strides[axis] *= x.extent(axis) == 1 ? 0 : 1;
  copy_strided(context.add_result(), x, 0, strides);
}

Types Slice::infer(InferContext& context) const {
  context.expect_inputs(1);
  TensorType result = context.input(0);
  context.expect_axis(axis, result.rank());
  context.expect(step != 0, "the step is 0");
  const Dim size = result.shape[axis];
  const Dim last = start + (count - 1) * step;
  const Dim inside = both(less_equal(0, step > 0 ? start : last), less(step > 0 ? last : start, size));
  require_sizes(context, {count});
  if (!provably(inside)) {
    context.require(either(equal(count, 0), inside),
                    "{} elements from position {} do not fit an axis of size {}", {count, start, size});
  }
  result.shape[axis] = count;
  return {result};
}

Traits Slice::traits(const Instruction& /*instruction*/) {
  return {Precision::kMoves, {{.skips = true}}, false};
}

void Slice::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  Extents strides = strides_of(context.inputs[0].extents());
  const int64_t offset = context.size(start) * strides[axis];
  strides[axis] *= result.extent(axis) == 1 ? 0 : step;  // a huge step, never taken, must not overflow
  copy_strided(result, context.inputs[0], offset, strides);
}

Types Concat::infer(InferContext& context) const {
  TensorType result = context.input(0);
  context.expect_axis(axis, result.rank());
  Shape lengths;
  for (size_t i = 0; i < context.input_count(); ++i) {
    context.expect_dtype(i, result.dtype);
    context.expect_rank(i, result.rank());
    result.shape[axis] = context.input(i).shape[axis];
    context.require_equal(result.shape, context.input(i).shape, "the parts");
    lengths.push_back(result.shape[axis]);
  }
  result.shape[axis] = total_of(lengths);
  return {result};
}

Traits Concat::traits(const Instruction& instruction) {
  return {Precision::kMoves, std::vector<Read>(instruction.inputs.size()), false};
}

void Concat::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const Lanes lanes(result.extents(), axis);
  int64_t written = 0;
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    for (const Tensor& part : context.inputs) {
      const int64_t block = part.extent(axis) * lanes.inner;
      copy_elements(result, written, part, outer * block, block);
      written += block;
    }
  }
}

}  // namespace dg::op
