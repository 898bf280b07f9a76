#include "ir/ops/indexing.hpp"

#include <algorithm>
#include <numeric>

#include "base/stop.hpp"
#include "base/text.hpp"
#include "ir/evaluate.hpp"
#include "ir/faults.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/lanes.hpp"
#include "ir/ops/scalar.hpp"
#include "ir/positions.hpp"

namespace dg::op {
namespace {

// Every `stride`th index from `first` on, counted from the start of an axis of that size.
Extents checked_indices(EvalContext& context, const Tensor& indices, int64_t size, int64_t first = 0,
                        int64_t stride = 1) {
  IndexChecker checker(size);
  Extents checked;
  for (int64_t i = first; i < indices.count(); i += stride)
    checked.push_back(checker(indices.data<int64_t>()[i]));
  checker.throw_if_failed(context.instruction);
  return checked;
}

}  // namespace

Types Gather::infer(InferContext& context) const {
  context.expect_inputs(2);
  context.expect_dtype(1, DType::kI64);
  const TensorType& data = context.input(0);
  const TensorType& indices = context.input(1);
  context.expect_axis(axis, data.rank());
  context.expect(batch >= 0 && batch <= axis && batch <= indices.rank(), "it has too many batch axes");
  context.require_equal(axes_of(data.shape, 0, batch), axes_of(indices.shape, 0, batch),
                        "the data and the indices");
  const Shape front = joined(axes_of(data.shape, 0, axis), axes_of(indices.shape, batch, indices.rank()));
  return {{data.dtype, joined(front, axes_of(data.shape, axis + 1, data.rank()))}};
}

Traits Gather::traits(const Instruction& instruction) const {
  const Values& inputs = instruction.inputs;
  return {Precision::kMoves, {{.skips = true}, {}}, may_leave_axis(inputs[1], inputs[0].dim(axis))};
}

void Gather::evaluate(EvalContext& context) const {
  const Tensor& data = context.inputs[0];
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const Lanes lanes(data.extents(), axis);
  const Extents indices = checked_indices(context, context.inputs[1], lanes.length);
  const int64_t items = element_count(Extents(data.extents().begin(), data.extents().begin() + batch));
  const int64_t taken = std::ssize(indices) / items;
  for (int64_t outer = 0; outer < lanes.outer; ++outer) {
    const int64_t item = outer / (lanes.outer / items);
    for (int64_t i = 0; i < taken; ++i) {
      check_stop(i);
      copy_elements(result, ((outer * taken) + i) * lanes.inner, data,
                    ((outer * lanes.length) + indices[(item * taken) + i]) * lanes.inner, lanes.inner);
    }
  }
}

Types Ravel::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_dtype(0, DType::kI64);
  const TensorType& x = context.input(0);
  context.expect(x.rank() > 0, "coordinates need an axis");
  context.require_equal(x.shape.back(), std::ssize(shape), "the coordinates and the axes");
  return {{DType::kI64, axes_of(x.shape, 0, x.rank() - 1)}};
}

Traits Ravel::traits(const Instruction& instruction) {
  return {Precision::kSensitive, {Read{}}, !is_surely_empty(instruction.inputs[0])};
}

void Ravel::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  auto* offsets = result.data<int64_t>();
  std::fill_n(offsets, result.count(), 0);
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    const int64_t size = context.size(shape[axis]);
    const Extents indices = checked_indices(context, context.inputs[0], size, axis, std::ssize(shape));
    for (int64_t i = 0; i < result.count(); ++i) offsets[i] = (offsets[i] * size) + indices[i];
  }
}

Types Unravel::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_dtype(0, DType::kI64);
  return {{DType::kI64, joined(context.input(0).shape, {std::ssize(shape)})}};
}

Traits Unravel::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {Read{}}, false};
}

void Unravel::evaluate(EvalContext& context) const {
  const Extents extents = context.sizes.evaluate(shape);
  const Tensor result = context.add_result();
  const int64_t rank = std::ssize(extents);
  for (int64_t i = 0; i < context.inputs[0].count(); ++i) {
    check_stop(i);
    int64_t rest = context.inputs[0].int_at(i);
    for (int64_t axis = rank - 1; axis >= 0; --axis) {
      const int64_t size = std::max<int64_t>(extents[axis], 1);
      result.set_int((i * rank) + axis, axis == 0 ? rest : rest % size);
      rest /= size;
    }
  }
}

Types Locate::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect_dtype(0, DType::kI64);
  context.expect_rank(0, std::ssize(shape));
  context.expect_axis(axis, std::ssize(shape));
  const TensorType& indices = context.input(0);
  for (int64_t other = 0; other < indices.rank(); ++other) {
    if (other == axis) continue;
    context.require(less_equal(indices.shape[other], shape[other]),
                    cat("on axis ", other, " the indices have size {}, but the data only {}"),
                    {indices.shape[other], shape[other]});
  }
  return {indices};
}

Traits Locate::traits(const Instruction& instruction) {
  return {Precision::kSensitive, {Read{}}, !is_surely_empty(instruction.inputs[0])};
}

void Locate::evaluate(EvalContext& context) const {
  const Extents extents = context.sizes.evaluate(shape);
  const Extents strides = strides_of(extents);
  const Extents indices = checked_indices(context, context.inputs[0], extents[axis]);
  const Tensor result = context.add_result();
  Extents at(extents.size(), 0);
  for (int64_t i = 0; i < result.count(); ++i, next_index(at, result.extents())) {
    check_stop(i);
    const int64_t own = std::inner_product(at.begin(), at.end(), strides.begin(), int64_t{0});
    result.set_int(i, own + ((indices[i] - at[axis]) * strides[axis]));
  }
}

Types Search::infer(InferContext& context) {
  context.expect_inputs(2);
  context.expect_dtype(0, DType::kI64);
  context.expect_rank(0, 1);
  context.expect_dtype(1, DType::kI64);
  return {context.input(1)};
}

Traits Search::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {{.skips = true}, {}}, false};
}

void Search::evaluate(EvalContext& context) {
  const Tensor& rising = context.inputs[0];
  const Tensor result = context.add_result();
  for (int64_t i = 0; i < result.count(); ++i) {
    check_stop(i);
    int64_t low = 0;
    for (int64_t high = rising.count(); low < high;) {
      const int64_t middle = (low + high) / 2;
      rising.int_at(middle) < context.inputs[1].int_at(i) ? low = middle + 1 : high = middle;
    }
    result.set_int(i, low);
  }
}

Types Scatter::infer(InferContext& context) const {
  context.expect_inputs(3);
  const TensorType& data = context.input(0);
  context.expect_axis(0, data.rank());
  context.expect_dtype(1, DType::kI64);
  context.expect_rank(1, 1);
  context.expect_dtype(2, data.dtype);
  context.require_equal(joined(context.input(1).shape, axes_of(data.shape, 1, data.rank())),
                        context.input(2).shape, "the places and the updates");
  return {data};
}

Traits Scatter::traits(const Instruction& instruction) const {
  const Values& inputs = instruction.inputs;
  const bool may_fault = may_leave_axis(inputs[1], inputs[0].dim(0));
  if (combine == Combine::kReplace)
    return {Precision::kMoves, {{Read::From::kOwnCopy}, {}, {.skips = true}}, may_fault};
  // Stored rows tell a target which scatters can share a sort.
  return {Precision::kSensitive,
          {{Read::From::kOwnCopy}, {Read::From::kMemory}, {.most_operations = 2 * kFewOperations}},
          may_fault};
}

void Scatter::evaluate(EvalContext& context) const {
  const Tensor& updates = context.inputs[2];
  const Tensor result = context.results.emplace_back(context.inputs[0].copy());
  if (updates.count() == 0) return;
  const Lanes lanes(result.extents(), 0);
  const Extents rows = checked_indices(context, context.inputs[1], lanes.length);
  constexpr std::array kSteps = {Fn::kWhere, Fn::kAdd, Fn::kMul, Fn::kMin, Fn::kMax};
  const Fn fn = kSteps[static_cast<size_t>(combine)];
  for (int64_t from = 0; from < updates.count(); ++from) {
    check_stop(from);
    const int64_t to = (rows[from / lanes.inner] * lanes.inner) + (from % lanes.inner);
    if (combine == Combine::kReplace) {
      copy_elements(result, to, updates, from);
    } else if (is_float(result.dtype())) {
      result.set_float(to, apply_to_floats(fn, result.float_at(to), updates.float_at(from)));
    } else {
      result.set_int(to, apply_to_integers(fn, result.dtype(), result.int_at(to), updates.int_at(from)));
    }
  }
}

}  // namespace dg::op
