#include "passes/rules/codes.hpp"

#include <algorithm>
#include <cmath>

#include "base/stop.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pooling.hpp"
#include "passes/rules/queries.hpp"

namespace dg::rules {
namespace {

constexpr int64_t kByteOffset = 128;

// The other operand, if `value` applies `fn` to one that `suits`. Null stands for any failure on the way.
template <class Suits>
Value operand_beside(Value value, Fn fn, const Suits& suits) {
  if (!value || !is_function(value, fn)) return {};
  return suits(value.input(1))                     ? value.input(0)
         : fn != Fn::kSub && suits(value.input(0)) ? value.input(1)
                                                   : Value();
}

Value beside_number(Value value, Fn fn, double number) {
  return operand_beside(value, fn, [&](Value other) { return uniform_value(other) == number; });
}

// Takes the scalar operand of `fn` off `value`, if it has one.
Value take_scalar(Value& value, Fn fn) {
  const Value rest = operand_beside(value, fn, [](Value other) { return other.rank() == 0; });
  if (!rest) return {};
  const Value scalar = value.input(value.input(0) == rest ? 1 : 0);
  value = rest;
  return scalar;
}

template <Operator T>
Value input_of(Value value) {
  return value && value.as<T>() != nullptr ? value.input(0) : Value();
}

bool is_byte(Value value) { return value && (value.dtype() == DType::kI8 || value.dtype() == DType::kU8); }

bool is_small_whole_number(Value scalar) {
  const std::optional<double> known = uniform_value(scalar);
  return known ? *known == std::round(*known) && std::abs(*known) <= UINT8_MAX
               : is_byte(input_of<op::Convert>(scalar));
}

// A filter's weights as multiples of one scale.
class FilterFitter {
 public:
  FilterFitter(DType dtype, Grid grid)
      : grid_(grid), is_scaled_(is_float(dtype)), tolerance_(dtype == DType::kF16 ? 0x1.1p-10 : 0x1p-21) {}

  // The largest weight stands for one of few codes.
  bool fit(std::span<const double> weights) {
    double largest = 0;
    for (const double weight : weights) largest = std::max(largest, std::abs(weight));
    if (!is_scaled_ || largest == 0) return fit(weights, 1);
    const bool is_float8 = grid_ == Grid::kFloat8;
    for (int top = is_float8 ? 224 : 1; top <= (is_float8 ? kLargestF8 : UINT8_MAX);
         top += is_float8 ? 16 : 1) {
      if (fit(weights, largest / top)) return true;
    }
    return false;
  }

  std::vector<double> codes;
  double scale = 1;
  int64_t zero = 0;

 private:
  bool fit(std::span<const double> weights, double step) {
    codes.clear();
    double squares = 0, products = 0;
    for (const double weight : weights) {
      const double code = grid_ == Grid::kFloat8 ? f8_to_float(float_to_f8(static_cast<float>(weight / step)))
                                                 : std::nearbyint(weight / step);
      if (!(std::abs(weight - (code * step)) <= tolerance_ * std::abs(weight))) return false;
      codes.push_back(code);
      squares += code * code;
      products += code * weight;
    }
    scale = squares > 0 ? products / squares : step;
    return grid_ == Grid::kFloat8 || shift_into_bytes();
  }

  // A zero point costs a sum over the other operand, which a change of sign may spare.
  bool shift_into_bytes() {
    const auto [least, most] = std::ranges::minmax(codes);
    const double sign = is_scaled_ && most == kByteOffset && least > -kByteOffset ? -1 : 1;
    zero = static_cast<int64_t>(
        sign < 0 ? 0 : std::clamp(0.0, std::min(INT8_MIN - least, INT8_MAX - most), INT8_MAX - most));
    scale *= sign;
    for (double& code : codes) code = (sign * code) + static_cast<double>(zero);
    return most - least <= UINT8_MAX && std::max(-least, most) <= UINT8_MAX;
  }

  Grid grid_;
  bool is_scaled_;
  double tolerance_;
};

}  // namespace

Value as_signed(Builder& builder, Value bytes) {
  return builder.add(op::Bitcast{DType::kI8},
                     {builder.apply(Fn::kXor, {bytes, builder.scalar(DType::kU8, kByteOffset)})});
}

Value without_requantization(Rewriter& rw, Value codes) {
  const auto number = [](Value scalar) { return scalar ? uniform_value(scalar) : std::optional(0.0); };
  Value value = codes.input(0);
  if (!is_byte(codes) || value.dtype() != DType::kF32) return {};
  const std::optional<double> zero = number(take_scalar(value, Fn::kAdd));
  if (!zero || *zero != std::round(*zero) || std::abs(*zero) > UINT8_MAX || !is_function(value, Fn::kRound) ||
      !is_function(value.input(0), Fn::kDiv))
    return {};
  const std::optional<double> scale = uniform_value(value.input(0).input(1));
  if (!scale || !(*scale > 0x1p-100 && *scale < 0x1p100)) return {};

  const auto clips = [&](Value x) {
    return (is_function(x, Fn::kMax) || is_function(x, Fn::kMin)) && x.input(1).rank() == 0 &&
           !std::isnan(uniform_value(x.input(1)).value_or(NAN));
  };
  const auto pools = [](Value x) {
    return x.as<op::Pool>() != nullptr && x.as<op::Pool>()->kind == op::Pool::Kind::kMax;
  };
  Values chain;
  for (value = value.input(0).input(0);
       chain.size() < kFarthestBack && (op::is_view(value.instruction->op) || clips(value) || pools(value));
       value = value.input(0))
    chain.push_back(value);
  value = beside_number(value, Fn::kMul, *scale);
  if (!value || number(take_scalar(value, Fn::kSub)) != zero) return {};
  value = input_of<op::Convert>(value);
  if (!value || value.dtype() != codes.dtype()) return {};
  for (auto step = chain.rbegin(); step != chain.rend(); ++step) {
    Values inputs = {value};
    if (clips(*step)) {
      const float limit = static_cast<float>(*uniform_value(step->input(1))) / static_cast<float>(*scale);
      inputs.push_back(rw.scalar(codes.dtype(), std::nearbyint(limit) + *zero));
    }
    value = rw.rebuild(*step->instruction, step->instruction->op, inputs);
  }
  return value;
}

Value before_float8_rounding(Value rounded) {
  constexpr int32_t kExponentBits = 0xff << 23;
  const Value steps =
      operand_beside(rounded, Fn::kMul, [](Value other) { return !is_function(other, Fn::kRound); });
  if (!steps || !is_function(steps, Fn::kRound) || !is_function(steps.input(0), Fn::kDiv)) return {};
  const Value bounded = steps.input(0).input(0), spacing = steps.input(0).input(1);
  const Value binade = beside_number(beside_number(spacing, Fn::kMul, 0x1p-3), Fn::kMax, 0x1p-6);
  const Value source =
      input_of<op::Bitcast>(beside_number(input_of<op::Bitcast>(binade), Fn::kAnd, kExponentBits));
  if (source != bounded || std::ranges::count(rounded.instruction->inputs, spacing) == 0) return {};
  return beside_number(beside_number(bounded, Fn::kMin, kLargestF8), Fn::kMax, -kLargestF8);
}

std::optional<Quantized> quantized_operand(Rewriter& rw, Value operand) {
  std::vector<const Instruction*> views;
  const auto skip_views = [&](Value value) {
    for (; value && op::is_view(value.instruction->op) && views.size() < kFarthestBack;
         value = value.input(0))
      views.push_back(value.instruction);
    return value;
  };
  Value value = skip_views(operand);
  if (is_half(value.dtype())) value = skip_views(input_of<op::Convert>(value));
  if (!value || value.dtype() != (is_float(operand.dtype()) ? DType::kF32 : DType::kI32)) return std::nullopt;
  Quantized steps;
  if (is_float(value.dtype())) steps.scale = take_scalar(value, Fn::kMul);
  const Value zero = take_scalar(value, Fn::kSub);
  steps.codes = input_of<op::Convert>(value);
  if (!steps.codes || (zero && !is_small_whole_number(zero))) return std::nullopt;

  if (is_byte(steps.codes)) {
    steps.zero = zero ? rw.convert(zero, DType::kI32) : rw.scalar(DType::kI32, 0);
    if (steps.codes.dtype() == DType::kU8) {
      steps.codes = as_signed(rw, steps.codes);
      steps.zero = rw.apply(Fn::kSub, {steps.zero, rw.scalar(DType::kI32, kByteOffset)});
    }
    if (uniform_value(steps.zero) == 0) steps.zero = {};
  } else {
    const size_t outer_views = views.size();
    const Value rounded = input_of<op::Convert>(skip_views(steps.codes));
    views.resize(outer_views);
    if (zero || !is_float(operand.dtype()) || steps.codes.dtype() != DType::kF16 ||
        !before_float8_rounding(rounded))
      return std::nullopt;
    steps.grid = Grid::kFloat8;
  }
  for (auto view = views.rbegin(); view != views.rend(); ++view)
    steps.codes = rw.add((*view)->op, {steps.codes});
  return steps;
}

std::optional<Quantized> quantized_filters(Rewriter& rw, const Tensor& weights, Grid grid) {
  if (weights.count() == 0) return std::nullopt;
  const int64_t filters = weights.extent(0), depth = weights.count() / filters;
  const Tensor codes(grid == Grid::kFloat8 ? DType::kF16 : DType::kI8, weights.extents());
  const Tensor zeros(DType::kI32, {filters}), scales(DType::kF32, {filters});
  FilterFitter fitter(weights.dtype(), grid);
  std::vector<double> row(depth);
  bool has_zeros = false;
  for (int64_t filter = 0; filter < filters; ++filter) {
    check_stop();
    for (int64_t i = 0; i < depth; ++i) row[i] = weights.float_at((filter * depth) + i);
    if (!fitter.fit(row) || !std::isnormal(static_cast<float>(fitter.scale))) return std::nullopt;
    for (int64_t i = 0; i < depth; ++i) codes.set_float((filter * depth) + i, fitter.codes[i]);
    zeros.set_int(filter, fitter.zero);
    scales.set_float(filter, fitter.scale);
    has_zeros |= fitter.zero != 0;
  }
  return Quantized{grid, rw.constant(codes), has_zeros ? rw.constant(zeros) : Value(),
                   is_float(weights.dtype()) ? rw.constant(scales) : Value()};
}

}  // namespace dg::rules
