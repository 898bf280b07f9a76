#include "engine/quantized_values.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "onnx/ops/narrowing.hpp"
#include "onnx/ops/quantization.hpp"

namespace dg {
namespace {

const onnx::NarrowType& fp8_type() {
  constexpr int kFloat8E4M3Fn = 17;
  return *onnx::find_narrow_type(kFloat8E4M3Fn);
}

}  // namespace

Value rounded_activation(Builder& builder, Value x, const ValueRange& range, Quantization::Format format) {
  const onnx::Expr real = onnx::Expr(builder, x).widened();
  if (format == Quantization::Format::kFp8) {
    const onnx::Expr scale(
        builder, builder.scalar(DType::kF32, std::max(-range.low, range.high) / fp8_type().largest));
    const Value codes = onnx::narrowed_to(fp8_type(), real / scale, true).values[0];
    return onnx::dequantized({builder, codes}, scale, {});
  }
  const double step = (static_cast<double>(range.high) - range.low) / UINT8_MAX;
  const onnx::Expr scale(builder, builder.scalar(DType::kF32, step));
  const Value zero = builder.scalar(DType::kI8, INT8_MIN + std::round(-range.low / step));
  return onnx::dequantized(onnx::to_steps(real / scale, zero, DType::kI8), scale, zero);
}

Tensor rounded_weights(const Tensor& weights, bool filters_first, Quantization::Format format) {
  const int64_t filters = filters_first ? weights.extent(0) : weights.extents().back();
  const int64_t run = filters_first ? weights.count() / filters : 1;
  const auto for_each_weight = [&](const auto& visit) {
    for (int64_t at = 0; at < weights.count();) {
      for (int64_t filter = 0; filter < filters; ++filter) {
        for (const int64_t end = at + run; at < end; ++at) visit(at, filter);
      }
    }
  };
  const bool is_fp8 = format == Quantization::Format::kFp8;
  const float largest_code = is_fp8 ? kLargestF8 : INT8_MAX;
  const float* from = weights.data<float>();
  std::vector<float> scales(filters, std::numeric_limits<float>::min());
  for_each_weight([&](int64_t at, int64_t filter) {
    scales[filter] = std::max(scales[filter], std::fabs(from[at]) / largest_code);
  });
  Tensor rounded(DType::kF32, weights.extents());
  for_each_weight([&](int64_t at, int64_t filter) {
    const float steps = from[at] / scales[filter];
    rounded.data<float>()[at] =
        (is_fp8 ? f8_to_float(float_to_f8(steps)) : std::nearbyint(steps)) * scales[filter];
  });
  return rounded;
}

}  // namespace dg
