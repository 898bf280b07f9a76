#include "ir/ops/attention.hpp"

#include <cmath>

#include "base/text.hpp"
#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/contraction.hpp"

namespace dg::op {

Types Attention::infer(InferContext& context) const {
  context.expect(context.modules().size() == 1, "it needs one sub-module, for the scores");
  const Module& scores = context.modules()[0];
  context.expect(!scores.parameters.empty() && scores.outputs.size() == 1 && scores.input_sizes.empty(),
                 "the sub-module takes the products first, and gives the scores");
  context.expect_inputs(kOperands + scores.parameters.size() - 1);
  const TensorType& q = context.input(0);
  const int64_t last = q.rank() - 1;
  context.expect(last >= 1 && (is_half(q.dtype) || (q.dtype == DType::kF32 && !widen)),
                 "it takes matrices of f16, bf16 or f32, and only half types widen");
  for (size_t i = 0; i < kOperands; ++i) {
    context.expect_dtype(i, q.dtype);
    context.expect_rank(i, q.rank());
    const Shape& shape = context.input(i).shape;
    context.require_equal(axes_of(shape, 0, last - 1), axes_of(q.shape, 0, last - 1), "the batches");
    context.expect(shape[last].is_constant() && shape[last].interval().within({1, kMostWidth}),
                   cat("a head's width must be a constant from 1 to ", kMostWidth));
  }
  const Shape& k = context.input(1).shape;
  const Shape& v = context.input(2).shape;
  context.require_equal(q.shape[last], k[last], "the widths of the queries and the keys");
  context.require_equal(k[last - 1], v[last - 1], "the numbers of keys and values");

  const TensorType products = {DType::kF32, joined(axes_of(q.shape, 0, last), {k[last - 1]})};
  for (const Value& value : {scores.parameters[0], scores.outputs[0]}) {
    context.expect(value.dtype() == DType::kF32 && value.rank() == q.rank(), "the scores are f32 matrices");
    context.require_equal(value.shape(), products.shape, "the sizes of the scores and the products");
  }
  for (size_t i = 1; i < scores.parameters.size(); ++i) {
    const TensorType& wanted = scores.parameters[i].type();
    context.expect_dtype(kOperands + i - 1, wanted.dtype);
    context.expect_rank(kOperands + i - 1, wanted.rank());
    context.require_equal(context.input(kOperands + i - 1).shape, wanted.shape,
                          "the sizes of a mask or bias");
  }
  return {{widen ? DType::kF32 : q.dtype, joined(axes_of(q.shape, 0, last), {v[last]})}};
}

Traits Attention::traits(const Instruction& instruction) {
  // What is read for every score is best stored, unless it follows from positions alone.
  std::vector<Read> reads(instruction.inputs.size(),
                          {.repeats = true, .skips = true, .sensitive = true, .most_operations = 2});
  std::fill_n(reads.begin(), kOperands, Read{Read::From::kMemory});
  return {Precision::kTolerant, std::move(reads), any_can_fault(instruction.modules[0])};
}

void Attention::evaluate(EvalContext& context) {
  Module dissolved;
  Builder builder(dissolved, Builder::OnImpossible::kCheckAtRunTime);
  builder.origins = context.instruction.origins;
  for (const Value& input : context.instruction.inputs) dissolved.add_parameter("", input.type());
  dissolved.outputs = {dissolve_attention(builder, context.instruction, dissolved.parameters)};
  context.results = dg::evaluate(dissolved, context.inputs, context.sizes);
}

Value dissolve_attention(Builder& builder, const Instruction& attention, const Values& inputs) {
  const auto [zeroed, widen] = *attention.as<Attention>();
  const DType dtype = inputs[0].dtype();
  Values arguments = {
      builder.add(MatMul{.transposed_b = true, .sums = {.widen = is_half(dtype)}}, {inputs[0], inputs[1]})};
  arguments.insert(arguments.end(), inputs.begin() + Attention::kOperands, inputs.end());
  const Value scores = inline_module(builder.module(), attention.modules[0], arguments)[0];

  const auto number = [&](double value) { return builder.scalar(DType::kF32, value); };
  const Extents keys = {scores.rank() - 1};
  Value largest = builder.reduce(Reduction::kMax, scores, keys);
  if (zeroed == Attention::Zeroed::kMasked) {
    const Value is_masked = builder.apply(Fn::kEqual, {largest, number(-HUGE_VAL)});
    largest = builder.apply(Fn::kWhere, {is_masked, number(0), largest});
  }
  const Value powers = builder.apply(Fn::kExp, {builder.apply(Fn::kSub, {scores, largest})});
  Value total = builder.reduce(Reduction::kSum, powers, keys);
  if (zeroed == Attention::Zeroed::kMasked) total = builder.apply(Fn::kMax, {total, number(1)});
  Value weights = builder.apply(Fn::kDiv, {powers, total});
  if (zeroed == Attention::Zeroed::kUndefined)
    weights = builder.apply(Fn::kWhere, {builder.apply(Fn::kEqual, {total, total}), weights, number(0)});
  return builder.add(MatMul{.sums = {.widen = widen}}, {builder.convert(weights, dtype), inputs[2]});
}

}  // namespace dg::op
