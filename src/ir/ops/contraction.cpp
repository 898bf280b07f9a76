#include "ir/ops/contraction.hpp"

#include <algorithm>
#include <array>
#include <numeric>

#include "base/stop.hpp"
#include "ir/evaluate.hpp"
#include "ir/infer_context.hpp"
#include "ir/ops/window_taps.hpp"

namespace dg {
namespace {

// Sums are formed in double, or in uint64, which wraps around as every integer type does.
template <class Sum>
std::vector<Sum> widened(const Tensor& tensor) {
  if constexpr (std::is_floating_point_v<Sum>) {
    return tensor.floats();
  } else {
    const Extents values = tensor.ints();
    return {values.begin(), values.end()};
  }
}

// Several partial sums, so that the loop is not one long chain of additions.
template <class Sum>
Sum dot(const Sum* a, const Sum* b, int64_t count) {
  constexpr int64_t kParts = 8;
  std::array<Sum, kParts> parts{};
  int64_t i = 0;
  for (; i + kParts <= count; i += kParts) {
#pragma GCC unroll 8
    for (int64_t part = 0; part < kParts; ++part) parts[part] += a[i + part] * b[i + part];
  }
  Sum total = std::accumulate(parts.begin(), parts.end(), Sum{0});
  for (; i < count; ++i) total += a[i] * b[i];
  return total;
}

template <class Sum>
void store(const Sums& sums, const EvalContext& context, int64_t offset, Sum sum) {
  const Tensor& result = context.results[0];
  const int64_t column = offset % result.extents().back();
  if constexpr (std::is_floating_point_v<Sum>) {
    result.set_float(offset, sums.bias ? sum + context.inputs[2].float_at(column) : sum);
  } else {
    result.set_int(offset, static_cast<int64_t>(sums.bias ? sum + context.inputs[2].int_at(column) : sum));
  }
}

template <class Sum>
void convolve(const op::Conv& conv, EvalContext& context) {
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const Extents& extents = context.inputs[0].extents();
  const Extents& filter = context.inputs[1].extents();
  std::vector<Sum> x = widened<Sum>(context.inputs[0]);
  for (Sum& element : x) element -= conv.fill;
  const std::vector<Sum> weights = widened<Sum>(context.inputs[1]);
  const int64_t batch = extents[0];
  const int64_t filters = filter[0];
  const int64_t depth = filter.back();
  const auto each_position = [&](int64_t position, const std::vector<Tap>& taps) {
    for (int64_t image = 0; image < batch; ++image) {
      for (int64_t k = 0; k < filters; ++k) {
        check_stop(k);
        const Sum* group =
            x.data() + (image * (std::ssize(x) / batch)) + (k / (filters / conv.groups) * depth);
        const Sum* own = weights.data() + (k * (std::ssize(weights) / filters));
        Sum sum = conv.fill == 0 ? 0 : conv.fill * std::reduce(own, own + (std::ssize(weights) / filters));
        for (const Tap& tap : taps)
          sum += dot(group + (tap.source * extents.back()), own + (tap.tap * depth), depth);
        store(conv.sums, context, (image * (result.count() / batch)) + (position * filters) + k, sum);
      }
    }
  };
  for_each_window(conv.window, {filter.begin() + 1, filter.end() - 1}, extents, conv.transposed,
                  context.sizes, each_position);
}

template <class Sum>
void multiply(const op::MatMul& matmul, EvalContext& context) {
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const int64_t depth = context.inputs[0].extents().back();
  const int64_t rows = result.extent(result.rank() - 2);
  const int64_t columns = result.extents().back();
  const std::vector<Sum> a = widened<Sum>(context.inputs[0]);
  std::vector<Sum> b = widened<Sum>(context.inputs[1]);
  if (!matmul.transposed_b) {
    const std::vector<Sum> given = b;
    for (int64_t i = 0; i < std::ssize(b); ++i) {
      check_stop(i);
      const int64_t within = i % (depth * columns);
      b[i - within + ((within % columns) * depth) + (within / columns)] = given[i];
    }
  }
  const bool shared = context.inputs[1].rank() == 2;
  for (int64_t row = 0; row < result.count() / columns; ++row) {
    const Sum* matrix = b.data() + (shared ? 0 : row / rows * columns * depth);
    for (int64_t column = 0; column < columns; ++column) {
      check_stop(column);
      store(matmul.sums, context, (row * columns) + column,
            dot(a.data() + (row * depth), matrix + (column * depth), depth));
    }
  }
}

template <class Sum>
void multiply_groups(const Sums& sums, EvalContext& context) {
  const Tensor result = context.add_result();
  if (result.count() == 0) return;
  const int64_t rows = result.extent(0), columns = result.extent(1), depth = context.inputs[0].extent(1);
  const std::vector<Sum> a = widened<Sum>(context.inputs[0]);
  const std::vector<Sum> b = widened<Sum>(context.inputs[1]);
  const Extents ends = context.inputs[2].ints();
  for (int64_t row = 0, group = 0; row < rows; ++row) {
    while (group + 1 < std::ssize(ends) && row >= ends[group]) ++group;
    for (int64_t column = 0; column < columns; ++column) {
      check_stop(column);
      store(sums, context, (row * columns) + column,
            dot(a.data() + (row * depth), b.data() + (((group * columns) + column) * depth), depth));
    }
  }
}

}  // namespace

Fields Sums::fields(Fields own) {
  own.insert(own.end(), {{"bias", &bias}, {"widen", &widen}, {"exact", &exact}});
  return own;
}

TensorType Sums::infer(InferContext& context, const Shape& shape, size_t more_inputs) const {
  context.expect_inputs((bias ? 3 : 2) + more_inputs);
  const DType dtype = context.input(0).dtype;
  context.expect_dtype(1, dtype);
  context.expect(is_float(dtype) || size_of(sum_type(dtype)) >= 4, "it does not take that type");
  context.expect(!widen || is_half(dtype), "only half types widen");
  if (bias) {
    if (!is_float(dtype) || !is_float(context.input(2).dtype)) context.expect_dtype(2, sum_type(dtype));
    context.require_equal(context.input(2).shape, {shape.back()}, "the bias and the channels");
  }
  return {widen || size_of(dtype) == 1 ? sum_type(dtype) : dtype, shape};
}

Traits Sums::traits() const {
  std::vector<Read> reads(2, {Read::From::kMemory});
  if (bias) reads.push_back({.from = Read::From::kMemory, .sensitive = true});
  return {exact ? Precision::kSensitive : Precision::kTolerant, std::move(reads), false};
}

const Sums* sums_of(const Op& op) {
  if (const auto* conv = op.as<op::Conv>()) return &conv->sums;
  if (const auto* grouped = op.as<op::GroupedMatMul>()) return &grouped->sums;
  const auto* matmul = op.as<op::MatMul>();
  return matmul != nullptr ? &matmul->sums : nullptr;
}

}  // namespace dg

namespace dg::op {

Types Conv::infer(InferContext& context) const {
  context.expect_rank(0, window.rank() + 2);
  context.expect_rank(1, window.rank() + 2);
  context.expect(groups > 0, "the number of groups must be positive");
  context.expect(fill == 0 || (context.input(0).dtype == DType::kI8 && fill == static_cast<int8_t>(fill)),
                 "only i8 has a fill, which must be of that type");
  const Shape& filter = context.input(1).shape;
  context.require_equal(context.input(0).shape.back(), filter.back() * groups,
                        "the channels of the input and the weights");
  context.require(equal(floor_mod(filter[0], groups), 0), "{} filters do not divide into {} groups",
                  {filter[0], groups});
  return {sums.infer(context, window.infer(context, filter[0]))};
}

Traits Conv::traits(const Instruction& /*instruction*/) const { return sums.traits(); }

void Conv::evaluate(EvalContext& context) const {
  is_float(context.inputs[0].dtype()) ? convolve<double>(*this, context) : convolve<uint64_t>(*this, context);
}

Types MatMul::infer(InferContext& context) const {
  const TensorType& a = context.input(0);
  const TensorType& b = context.input(1);
  context.expect(a.rank() >= 2 && (b.rank() == 2 || b.rank() == a.rank()), "the ranks do not suit");
  if (b.rank() > 2) {
    context.require_equal(axes_of(a.shape, 0, a.rank() - 2), axes_of(b.shape, 0, b.rank() - 2),
                          "the batches");
  }
  context.require_equal(a.shape.back(), b.shape[b.rank() - (transposed_b ? 1 : 2)],
                        "the inner sizes of the matrices");
  Shape shape = a.shape;
  shape.back() = b.shape[b.rank() - (transposed_b ? 2 : 1)];
  return {sums.infer(context, shape)};
}

Traits MatMul::traits(const Instruction& /*instruction*/) const { return sums.traits(); }

void MatMul::evaluate(EvalContext& context) const {
  is_float(context.inputs[0].dtype()) ? multiply<double>(*this, context) : multiply<uint64_t>(*this, context);
}

Types GroupedMatMul::infer(InferContext& context) const {
  context.expect(!sums.bias, "it takes no bias");
  context.expect_rank(0, 2);
  context.expect_rank(1, 3);
  context.expect_dtype(2, DType::kI64);
  const Shape& a = context.input(0).shape;
  const Shape& b = context.input(1).shape;
  context.expect(b[0].is_constant() && b[0].constant() > 0,
                 "the number of groups must be a positive constant");
  context.require_equal(context.input(2).shape, {b[0]}, "the ends and the groups");
  context.require_equal(a[1], b[2], "the inner sizes of the matrices");
  return {sums.infer(context, {a[0], b[1]}, 1)};
}

Traits GroupedMatMul::traits(const Instruction& /*instruction*/) const {
  Traits traits = sums.traits();
  traits.reads.push_back({.from = Read::From::kMemory, .sensitive = true});
  return traits;
}

void GroupedMatMul::evaluate(EvalContext& context) const {
  is_float(context.inputs[0].dtype()) ? multiply_groups<double>(sums, context)
                                      : multiply_groups<uint64_t>(sums, context);
}

}  // namespace dg::op
