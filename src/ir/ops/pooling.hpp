#pragma once

#include <array>

#include "ir/ops/window.hpp"

// Tensors here are channels-last.
namespace dg::op {

// With no tap inside the input, kMax gives the type's lowest value, infinite for floats. kArgMax gives the
// row-major offset of the first largest tap among the spatial axes alone, as i64.
struct Pool {
  static constexpr std::string_view kName = "pool";
  static constexpr Form kForm = Form::kWindow;
  enum class Kind : uint8_t { kMax, kSum, kArgMax };
  static constexpr std::array<std::string_view, 3> kKindNames = {"max", "sum", "argmax"};
  Kind kind = Kind::kMax;
  Extents taps;
  Window window;

  Fields fields() { return window.fields({{"kind", named(kind, kKindNames)}, {"taps", &taps}}); }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// (x [batch, h, w, channels], boxes [n, 4] as x1 y1 x2 y2, images i64[n]) -> [n, height, width, channels].
// The boxes are f32, or f64 if x is. An image outside the batch fails the run.
struct RoiAlign {
  static constexpr std::string_view kName = "roi_align";
  static constexpr Form kForm = Form::kWindow;
  int64_t height = 1;
  int64_t width = 1;
  int64_t samples = 0;  // along each side of a bin; 0 takes as many as the bin has pixels
  double scale = 1;
  bool half_pixel = true;
  bool maximum = false;  // ONNX's "max" mode: the largest weighted corner of any sample

  // Boxes come from data, and one of absurd size must not keep a kernel busy for hours.
  static constexpr int64_t kMostSamples = 4096;

  Fields fields() {
    return {{"height", &height}, {"width", &width},           {"samples", &samples},
            {"scale", &scale},   {"half_pixel", &half_pixel}, {"maximum", &maximum}};
  }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
