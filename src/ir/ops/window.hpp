#pragma once

#include "ir/op.hpp"

namespace dg {

// How a filter slides over the spatial axes of a channels-last tensor [batch, spatial..., channels]. Tap t
// of output position o lies at o * stride + t * dilation - pad; taps outside the input take no part.
struct Window {
  Extents strides;
  Extents dilations;
  Shape pads;    // before the input; they may be negative
  Shape output;  // the spatial sizes of the result, which imply the padding after the input

  int64_t rank() const { return static_cast<int64_t>(output.size()); }
  // `own` followed by the window's fields.
  Fields fields(Fields own);
  // Checks it against the input, and gives the result's shape.
  Shape infer(InferContext& context, const Dim& channels) const;
};

}  // namespace dg
