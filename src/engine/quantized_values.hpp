#pragma once

#include "engine/quantization.hpp"
#include "ir/builder.hpp"

// Rounding to 8 bits and back. The results are f32.
namespace dg {

// What the importer writes for a QuantizeLinear and its DequantizeLinear. The range must be usable.
Value rounded_activation(Builder& builder, Value x, const ValueRange& range, Quantization::Format format);

// Finite f32 weights, as codes times one scale for each filter. The filters lie along the first axis, or else
// along the last.
Tensor rounded_weights(const Tensor& weights, bool filters_first, Quantization::Format format);

}  // namespace dg
