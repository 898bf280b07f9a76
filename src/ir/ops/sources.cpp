#include "ir/ops/sources.hpp"

#include <algorithm>
#include <numeric>

#include "ir/evaluate.hpp"
#include "ir/faults.hpp"
#include "ir/infer_context.hpp"

namespace dg::op {

Types Parameter::infer(InferContext& context) const {
  context.expect_inputs(0);
  context.expect(std::ranges::none_of(shape, [](const Dim& size) { return size.interval().max < 0; }),
                 "a size is negative");
  return {{dtype, shape}};
}

Traits Parameter::traits(const Instruction& /*instruction*/) { return {Precision::kSensitive, {}, false}; }

void Parameter::evaluate(EvalContext& /*context*/) const {
  throw InternalError() << "the parameter '" << name << "' has no value";
}

Types Constant::infer(InferContext& context) const {
  context.expect_inputs(0);
  return {{value.dtype(), shape_of(value.extents())}};
}

Traits Constant::traits(const Instruction& /*instruction*/) { return {Precision::kSensitive, {}, false}; }

void Constant::evaluate(EvalContext& context) const { context.results.push_back(value); }

Types Sizes::infer(InferContext& context) const {
  context.expect_inputs(0);
  context.expect(!is_float(dtype), "sizes are not floats");
  context.expect(element_count(extents) == std::ssize(values), "the values do not fill the extents");
  return {{dtype, shape_of(extents)}};
}

Traits Sizes::traits(const Instruction& /*instruction*/) { return {Precision::kSensitive, {}, false}; }

void Sizes::evaluate(EvalContext& context) const {
  context.results.push_back(Tensor::from_ints(dtype, extents, context.sizes.evaluate(values)));
}

Types Iota::infer(InferContext& context) const {
  context.expect_inputs(0);
  context.require(less_equal(0, count), "the length {} is negative", {count});
  return {{DType::kI64, {count}}};
}

Traits Iota::traits(const Instruction& /*instruction*/) { return {Precision::kSensitive, {}, false}; }

void Iota::evaluate(EvalContext& context) const {
  const Tensor result = context.add_result();
  std::iota(result.data<int64_t>(), result.data<int64_t>() + result.count(), 0);
}

Types ReadSize::infer(InferContext& context) const {
  context.expect_inputs(1);
  context.expect(!is_float(context.input(0).dtype) && context.input(0).count() == 1, "it reads one integer");
  context.expect(low <= high, "its range is empty");
  context.new_symbol({low, high});
  return {};
}

Traits ReadSize::traits(const Instruction& /*instruction*/) {
  return {Precision::kSensitive, {Read{}}, false};
}

void ReadSize::evaluate(EvalContext& context) const {
  const Tensor& x = context.inputs[0];
  const bool beyond_i64 = x.dtype() == DType::kU64 && x.int_at(0) < 0;
  context.define(0, beyond_i64 ? high : std::clamp(x.int_at(0), low, high));
}

Types Check::infer(InferContext& context) const {
  context.expect_inputs(0);
  return {};
}

Traits Check::traits(const Instruction& /*instruction*/) const {
  return {Precision::kSensitive, {}, !provably(condition)};
}

void Check::evaluate(EvalContext& context) const {
  if (context.size(condition) != 0) return;
  throw RunError() << context.instruction.place() << ": "
                   << describe({condition, message, values}, &context.sizes);
}

}  // namespace dg::op
