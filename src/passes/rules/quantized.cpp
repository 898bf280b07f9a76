// Products of quantised operands take their codes, and leave zero points and scales to the epilogue.

#include <algorithm>

#include "ir/known_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/movement.hpp"
#include "passes/rules/codes.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// Integers wrap around as their operator does, but floats must not.
constexpr int64_t kDeepestExactSum = INT32_MAX / (UINT8_MAX * UINT8_MAX);

// With x' = x - a and w' = w - b, the sum of x' w' is that of x w, less a times that of w, less b times that
// of x'.
class CodeProduct {
 public:
  CodeProduct(Rewriter& rw, const Instruction& original, Quantized x, Quantized w)
      : rw_(rw), original_(original), conv_(original.as<op::Conv>()), x_(x), w_(w) {}

  Value build() {
    const bool is_real = is_float(original_.types[0].dtype);
    const Value bias = original_.inputs.size() > 2 ? original_.inputs[2] : Value();
    if (conv_ != nullptr && conv_->groups == 1) pad_channels();
    Value y = x_.grid == Grid::kFloat8 ? multiply(w_.codes, {}) : integer_sums(is_real ? Value() : bias);
    if (!is_real) return y;
    y = rw_.convert(y, DType::kF32);
    if (const Value scale = combined(Fn::kMul, x_.scale, w_.scale)) y = rw_.apply(Fn::kMul, {y, scale});
    return rw_.convert(combined(Fn::kAdd, y, bias ? rw_.convert(bias, DType::kF32) : bias),
                       original_.types[0].dtype);
  }

 private:
  Value combined(Fn fn, Value a, Value b) const { return a && b ? rw_.apply(fn, {a, b}) : a ? a : b; }

  // A pixel is then read at once. The weights beside it are 0 once their zero point is taken off.
  void pad_channels() {
    constexpr int64_t kWord = 4;
    const Dim channels = x_.codes.shape().back();
    if (w_.zero || !channels.is_constant() || channels.constant() >= 4 * kWord ||
        channels.constant() % kWord == 0)
      return;
    for (Value* codes : {&x_.codes, &w_.codes}) {
      const Shape zeros = with_axis(codes->shape(), codes->rank() - 1, kWord - (channels.constant() % kWord));
      *codes = rw_.concat({*codes, rw_.filled({codes->dtype(), zeros}, 0)}, codes->rank() - 1);
    }
    if (const std::optional<Tensor> known = constant_of(w_.codes, typical(w_.codes.count())))
      w_.codes = rw_.constant(*known);
  }

  Value multiply(Value weights, Value bias) const {
    const Sums sums = {.bias = static_cast<bool>(bias), .widen = x_.grid == Grid::kFloat8};
    Values inputs = {x_.codes, weights, bias};
    std::erase(inputs, Value());
    if (conv_ == nullptr) return rw_.add(op::MatMul{original_.as<op::MatMul>()->transposed_b, sums}, inputs);
    const auto fill = static_cast<int64_t>(x_.zero ? uniform_value(x_.zero).value_or(0) : 0);
    return rw_.add(op::Conv{conv_->window, conv_->groups, conv_->transposed, sums, fill}, inputs);
  }

  Value total(Value codes, const Extents& axes) const {
    return rw_.reduce(Reduction::kSum, rw_.convert(codes, DType::kI32), axes);
  }

  // For each filter, in a shape that broadcasts to the result's.
  Value total_of_weights() const {
    const int64_t last = w_.codes.rank() - 1;
    if (conv_ != nullptr) {
      const Value filters = rw_.reshape(w_.codes, {w_.codes.dim(0), depth()});
      return rw_.flatten(total(filters, {1}));
    }
    const int64_t axis = original_.as<op::MatMul>()->transposed_b ? last : last - 1;
    const Value sums = total(w_.codes, {axis});
    return last == 1      ? rw_.flatten(sums)
           : axis == last ? rw_.transpose(sums, with_last_two_swapped(last + 1))
                          : sums;
  }

  // For each result, or for each row of them.
  Value total_of_inputs() const {
    if (conv_ == nullptr) return total(x_.codes, {x_.codes.rank() - 1});
    const Value sums =
        multiply(rw_.filled({DType::kI8, with_axis(w_.codes.shape(), 0, conv_->groups)}, 1), {});
    const Shape each = joined(sums.shape(), {floor_div(w_.codes.dim(0), conv_->groups)});
    return rw_.reshape(rw_.broadcast(rw_.reshape(sums, joined(sums.shape(), {1})), each),
                       original_.types[0].shape);
  }

  Dim depth() const {
    return conv_ != nullptr ? element_count(axes_of(w_.codes.shape(), 1, w_.codes.rank()))
                            : x_.codes.shape().back();
  }

  Value integer_sums(Value bias) const {
    Value later;
    if (x_.zero) {
      const Value term = rw_.apply(Fn::kMul, {total_of_weights(), rw_.apply(Fn::kNeg, {x_.zero})});
      const bool is_bias = term.rank() == 1 && uniform_value(x_.zero);
      (is_bias ? bias : later) = combined(Fn::kAdd, is_bias ? bias : Value(), term);
    }
    const Value y = combined(Fn::kAdd, multiply(w_.codes, bias), later);
    if (!w_.zero) return y;
    const Value offset =
        x_.zero ? rw_.apply(Fn::kMul, {x_.zero, rw_.convert(rw_.size(depth()), DType::kI32)}) : Value();
    return rw_.apply(Fn::kSub,
                     {y, rw_.apply(Fn::kMul, {combined(Fn::kSub, total_of_inputs(), offset), w_.zero})});
  }

  Rewriter& rw_;
  const Instruction& original_;
  const op::Conv* conv_;
  Quantized x_, w_;
};

bool reads_only_pixels(const op::Conv& conv, Value x, Value weights) {
  const Window& window = conv.window;
  for (int64_t axis = 0; axis < window.rank(); ++axis) {
    const Dim reach = ((window.output[axis] - 1) * window.strides[axis]) +
                      ((weights.dim(axis + 1) - 1) * window.dilations[axis]);
    if (conv.transposed || window.pads[axis] != 0 || !provably(less(reach, x.dim(axis + 1)))) return false;
  }
  return true;
}

Rewrite multiply_codes(Rewriter& rw, const Match& m) {
  const DType dtype = m.input(0).dtype();
  if (dtype != DType::kF32 && dtype != DType::kF16 && dtype != DType::kI32) return decline();
  const std::optional<Quantized> x = quantized_operand(rw, m.input(0));
  if (!x) return decline();
  const auto* conv = m.root.as<op::Conv>();
  const Value weights = m.input(1);
  const auto* constant = weights.as<op::Constant>();
  const bool has_filters = conv != nullptr || (weights.rank() == 2 && m.root.as<op::MatMul>()->transposed_b);
  const std::optional<Quantized> w = constant != nullptr && has_filters
                                         ? quantized_filters(rw, constant->value, x->grid)
                                         : quantized_operand(rw, weights);
  if (!w || w->grid != x->grid) return decline("the second operand is not quantised like the first");
  const Dim depth = conv != nullptr ? element_count(axes_of(weights.shape(), 1, weights.rank()))
                                    : m.input(0).shape().back();
  if (is_float(dtype) && x->grid == Grid::kIntegers && depth.interval().max > kDeepestExactSum)
    return decline("the sums might overflow 32 bits");
  if (conv != nullptr && x->zero) {
    const std::optional<double> fill = uniform_value(x->zero);
    if (fill ? *fill < INT8_MIN || *fill > INT8_MAX : !reads_only_pixels(*conv, m.input(0), weights))
      return decline("the padding needs a constant zero point");
  }
  return CodeProduct(rw, m.root, *x, *w).build();
}

Rewrite keep_codes(Rewriter& rw, const Match& m) {
  const Value codes = without_requantization(rw, m.result());
  return codes ? codes : decline();
}

// Once a product reads a u8 tensor as i8, so do the others, and only that form is stored.
Rewrite read_signed_codes(Rewriter& rw, const Match& m) {
  const Value bytes = m.input(0);
  const auto flips = [](const Instruction* user) {
    return user != nullptr && user->types.size() == 1 && is_function(user->result(), Fn::kXor) &&
           uniform_value(user->inputs[1]) == 128;
  };
  const DType dtype = m.result().dtype();
  const std::vector<Instruction*> users =
      bytes.dtype() == DType::kU8 ? rw.graph.users(bytes) : std::vector<Instruction*>();
  if ((dtype != DType::kF32 && dtype != DType::kI32) || std::ranges::none_of(users, flips)) return decline();
  return rw.apply(Fn::kAdd, {rw.convert(as_signed(rw, bytes), dtype), rw.scalar(dtype, 128)});
}

// The same codes as f8, if they are e4m3 held as f16.
Value as_float8(Rewriter& rw, Value codes, int depth = 0) {
  if (const auto* constant = codes.as<op::Constant>()) {
    const Tensor narrow = constant->value.converted(DType::kF8);
    for (int64_t i = 0; i < narrow.count(); ++i) {
      if (narrow.float_at(i) != constant->value.float_at(i)) return {};
    }
    return rw.constant(narrow);
  }
  if (codes.as<op::Convert>() != nullptr) {
    if (codes.input(0).dtype() == DType::kF8) return codes.input(0);
    const Value source = before_float8_rounding(codes.input(0));
    if (!source) return {};
    const Value narrow = rw.rebuild(*codes.instruction, op::Convert{DType::kF8}, {source});
    const auto is_replaced = [&](const auto& other) { return other.first == codes.instruction; };
    if (std::ranges::none_of(rw.others, is_replaced))
      rw.replace(*codes.instruction, rw.convert(narrow, DType::kF16));
    return narrow;
  }
  if (depth == kFarthestBack || (!op::is_view(codes.instruction->op) && codes.as<op::Concat>() == nullptr))
    return {};
  Values inputs;
  for (const Value input : codes.instruction->inputs) {
    if (!inputs.emplace_back(as_float8(rw, input, depth + 1))) return {};
  }
  return rw.add(codes.instruction->op, inputs);
}

Rewrite multiply_float8(Rewriter& rw, const Match& m) {
  if (m.input(0).dtype() != DType::kF16 || !sums_of(m.root.op)->widen) return decline();
  Values inputs = m.root.inputs;
  for (Value& operand : std::span(inputs).first(2)) {
    operand = as_float8(rw, operand);
    if (!operand) return decline();
  }
  return rw.add(m.root.op.with_flag("widen", false), inputs);
}

}  // namespace

Rules quantized() {
  return {{"keep_codes", of<op::Convert>(), keep_codes},
          {"multiply_codes", of<op::Conv>(), multiply_codes},
          {"multiply_codes", of<op::MatMul>(), multiply_codes}};
}

Rules stored_codes() { return {{"read_signed_codes", of<op::Convert>(), read_signed_codes}}; }

Rules float8_operands() {
  return {{"multiply_float8", of<op::Conv>(), multiply_float8},
          {"multiply_float8", of<op::MatMul>(), multiply_float8}};
}

}  // namespace dg::rules
