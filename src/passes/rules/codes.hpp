#pragma once

#include <optional>

#include "passes/rule.hpp"

// The few bits behind an operand of a product, however a model spells their widening.
namespace dg::rules {

enum class Grid : uint8_t { kIntegers, kFloat8 };

// An operand is (codes - zero) * scale. Integer codes are i8; those of e4m3 are held as f16.
struct Quantized {
  Grid grid = Grid::kIntegers;
  Value codes;
  Value zero;   // i32, or null for 0
  Value scale;  // f32, or null for 1
};

// Of a computed operand, with one zero point and one scale for all elements.
std::optional<Quantized> quantized_operand(Rewriter& rw, Value operand);

// Of constant weights whose first axis numbers the filters, with a zero point and a scale for each. They are
// found from the weights alone, which may have been widened and scaled since they were quantised.
std::optional<Quantized> quantized_filters(Rewriter& rw, const Tensor& weights, Grid grid);

// The same codes, if they quantise what was dequantised with their own scale and zero point, and has since
// only been moved, clipped or max-pooled. That work is then done on the earlier codes.
Value without_requantization(Rewriter& rw, Value codes);

// What was rounded to give the value, if that is how the importer rounds to e4m3 with saturation.
Value before_float8_rounding(Value rounded);

// The bytes of a u8 tensor as i8, less 128.
Value as_signed(Builder& builder, Value bytes);

}  // namespace dg::rules
