#include <cmath>

#include "ir/known_values.hpp"
#include "ir/ops/movement.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/interpolation.hpp"

// Resizing goes one axis at a time. Coordinates are rounded step for step as onnxruntime rounds them,
// because the last bit decides which neighbour is the nearest.
namespace dg::onnx {
namespace {

enum class Mapping : uint8_t {
  kHalfPixel,
  kHalfPixelSymmetric,
  kPytorchHalfPixel,
  kAlignCorners,
  kAsymmetric,
  kTfHalfPixel,
  kCrop,
};

// kByDirection is the rule before opset 11: up when shrinking, down when growing.
enum class Rounding : uint8_t { kHalfDown, kHalfUp, kDown, kUp, kByDirection };

struct Method {
  Filter filter = Filter::kNearest;
  Mapping mapping = Mapping::kAsymmetric;
  Rounding rounding = Rounding::kByDirection;
  double cubic_coefficient = 0;
  bool exclude_outside = false;
  bool antialias = false;
};

struct ResizedAxis {
  int64_t axis = 0;
  Dim input;
  Dim output;
  Expr scale;
  int64_t factor = 0;  // the scale, if it is known to be a whole number
  Value crop_start;    // both as fractions of the axis, and only for Mapping::kCrop
  Value crop_end;
};

using ResizedAxes = std::vector<ResizedAxis>;

Method read_method(const Node& node) {
  Method method;
  if (node.text("mode", "") == "bilinear") {
    method.filter = Filter::kLinear;
  } else {
    method.filter = static_cast<Filter>(node.choice("mode", {"nearest", "linear", "cubic"}));
  }
  if (node.opset() < 11 || node.type() == "Upsample") return method;
  method.mapping = static_cast<Mapping>(
      node.choice("coordinate_transformation_mode",
                  {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                   "tf_half_pixel_for_nn", "tf_crop_and_resize"}));
  method.rounding = static_cast<Rounding>(
      node.choice("nearest_mode", {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"}));
  method.cubic_coefficient = node.real("cubic_coeff_a", -0.75);
  method.exclude_outside = node.flag("exclude_outside");
  method.antialias = node.flag("antialias");
  return method;
}

Expr as_f32(Builder& builder, const Dim& size) { return size_as(builder, size, DType::kF32); }

// Exporters join the constant scales of the batch and the channels to computed ones. Looking into the parts
// keeps those two sizes known.
Expr element_of(Builder& builder, Value vector, int64_t position) {
  while (vector.as<op::Concat>() != nullptr) {
    const Values& parts = vector.instruction->inputs;
    auto part = parts.begin();
    int64_t within = position;
    for (; part != parts.end() && part->dim(0).is_constant() && within >= part->dim(0).constant(); ++part)
      within -= part->dim(0).constant();
    if (part == parts.end() || !part->dim(0).is_constant()) break;
    vector = *part;
    position = within;
  }
  return Expr(builder, builder.slice(vector, 0, position, 1)).reshape({}).to(DType::kF32);
}

Value checked_vector(Builder& builder, Value vector, size_t length, std::string_view name) {
  const Dim wanted = static_cast<int64_t>(length);
  builder.require(equal(vector.count(), wanted), cat(name, " has {} elements, but {} are needed"),
                  {vector.count(), wanted});
  return builder.flatten(vector);
}

ResizedAxis scaled_axis(int64_t axis, const Dim& input, const Expr& scale) {
  Builder& builder = scale.builder();
  if (const std::optional<Tensor> known = constant_of(scale)) {
    const double factor = known->float_at(0);
    expect(factor > 0 && factor < 0x1p31, "the scale of axis ", axis, " is ", factor,
           ", but must be positive and below 2^31");
    const auto whole = static_cast<int64_t>(factor);
    if (factor == std::floor(factor)) return {axis, input, input * whole, scale, whole};
  } else {
    builder.require(builder.as_dim(scale > 0), "the scale of axis {} is not positive", {axis});
  }
  return {axis, input, max(builder.as_dim((as_f32(builder, input) * scale).to(DType::kI64)), 0), scale};
}

ResizedAxes axes_from_scales(const Node& node, const Extents& axes, Value scales) {
  Builder& builder = node.builder();
  scales = checked_vector(builder, scales, axes.size(), "scales");
  ResizedAxes resized;
  Dim keeps_shape = 1;
  for (size_t i = 0; i < axes.size(); ++i) {
    resized.push_back(scaled_axis(axes[i], node.input(0).dim(axes[i]), element_of(builder, scales, i)));
    keeps_shape = both(keeps_shape, equal(resized.back().input, resized.back().output));
  }
  // onnxruntime and PyTorch both copy a tensor whose shape the scales are too near to 1 to change.
  for (ResizedAxis& axis : resized) {
    if (axis.factor != 0 || keeps_shape == 0) continue;
    axis.scale = where(size_as(builder, keeps_shape, DType::kBool), 1, axis.scale);
  }
  return resized;
}

void keep_aspect_ratio(ResizedAxes& resized, Fn choose) {
  Expr scale = resized.front().scale;
  for (const ResizedAxis& axis : resized) scale = scale.apply(choose, axis.scale);
  for (ResizedAxis& axis : resized) {
    const Expr size = as_f32(scale.builder(), axis.input) * scale + 0.5;
    axis = {axis.axis, axis.input, max(scale.builder().as_dim(size.to(DType::kI64)), 0), scale};
  }
}

ResizedAxes axes_from_sizes(const Node& node, const Extents& axes) {
  Builder& builder = node.builder();
  const std::vector<Dim> sizes = node.input_dims(3);
  expect(sizes.size() == axes.size(), "sizes has ", sizes.size(), " elements, but ", axes.size(),
         " are needed");
  ResizedAxes resized;
  for (size_t i = 0; i < axes.size(); ++i) {
    const Dim input = node.input(0).dim(axes[i]);
    builder.require(less_equal(0, sizes[i]), "the size {} of axis {} is negative", {sizes[i], axes[i]});
    const Dim output = max(sizes[i], 0);
    const Dim ratio = output == input ? 1 : floor_div(output, input);
    const bool whole = ratio.is_constant() && provably_equal(ratio * input, output);
    resized.push_back({axes[i], input, output, as_f32(builder, output) / as_f32(builder, max(input, 1)),
                       whole ? ratio.constant() : 0});
  }
  const size_t policy = node.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  if (policy != 0 && !resized.empty()) keep_aspect_ratio(resized, policy == 1 ? Fn::kMin : Fn::kMax);
  return resized;
}

Expr cropped_coordinates(const Expr& position, const ResizedAxis& axis) {
  Builder& builder = position.builder();
  const Expr start(builder, axis.crop_start);
  const Expr last = as_f32(builder, axis.input - 1);
  const Expr spread =
      start * last + position * (axis.crop_end - start) * last / as_f32(builder, max(axis.output - 1, 1));
  return where(as_f32(builder, axis.output) > 1, spread, 0.5 * (start + axis.crop_end) * last);
}

// Where in the input each position of the output lies.
Expr source_coordinates(const ResizedAxis& axis, Mapping mapping) {
  Builder& builder = axis.scale.builder();
  const Expr position = iota(builder, axis.output).to(DType::kF32);
  const auto half_pixel = [&] { return (position + 0.5) / axis.scale - 0.5; };
  switch (mapping) {
    case Mapping::kHalfPixel:
      return half_pixel();
    case Mapping::kHalfPixelSymmetric: {
      const Expr input = as_f32(builder, axis.input);
      const Expr offset = input / 2 * (1 - as_f32(builder, axis.output) / (axis.scale * input));
      const Expr center = (position.to(DType::kF64) + 0.5) / axis.scale.to(DType::kF64);
      return (offset.to(DType::kF64) + center - 0.5).to(DType::kF32);
    }
    case Mapping::kPytorchHalfPixel:
      if (provably(less(1, axis.output))) return half_pixel();
      return where(as_f32(builder, axis.output) > 1, half_pixel(), 0);
    case Mapping::kAlignCorners:
      return position * as_f32(builder, axis.input - 1) / as_f32(builder, max(axis.output - 1, 1));
    case Mapping::kAsymmetric:
      return position / axis.scale;
    case Mapping::kTfHalfPixel:
      return (position + 0.5) / axis.scale;
    case Mapping::kCrop:
      break;
  }
  return cropped_coordinates(position, axis);
}

Expr nearest_position(const Expr& coordinate, const Expr& scale, Rounding rounding) {
  // A coordinate that rounding errors have moved this little from a half still counts as one.
  constexpr double kTieWidth = 1e-6;
  const Expr below = coordinate.apply(Fn::kFloor);
  switch (rounding) {
    case Rounding::kHalfDown:
      return where(coordinate - below > 0.5 + kTieWidth, below + 1, below);
    case Rounding::kHalfUp:
      return where(coordinate - below >= 0.5 - kTieWidth, below + 1, below);
    case Rounding::kDown:
      return below;
    case Rounding::kUp:
      return coordinate.apply(Fn::kCeil);
    case Rounding::kByDirection:
      break;
  }
  return where(scale < 1, coordinate.apply(Fn::kCeil), below);
}

// Whether growing by a whole factor takes position i from i / factor.
bool repeats_elements(const Method& method) {
  if (method.filter != Filter::kNearest) return false;
  if (method.rounding == Rounding::kDown || method.rounding == Rounding::kByDirection) {
    return method.mapping == Mapping::kAsymmetric || method.mapping == Mapping::kTfHalfPixel;
  }
  return method.rounding != Rounding::kUp &&
         (method.mapping == Mapping::kHalfPixel || method.mapping == Mapping::kPytorchHalfPixel);
}

Expr repeat_elements(const Expr& x, const ResizedAxis& axis) {
  Builder& builder = x.builder();
  const Value single = unsqueeze(builder, x, {axis.axis + 1});
  return Expr(builder, builder.broadcast(single, with_size(single.shape(), axis.axis + 1, axis.factor)))
      .reshape(with_size(x.shape(), axis.axis, axis.output));
}

// Filters one axis of `x`.
class AxisFilter {
 public:
  AxisFilter(const Expr& x, const ResizedAxis& axis, const Method& method)
      : x_(x), axis_(axis), method_(method) {}

  Expr nearest(const Expr& coordinate) const {
    return take(nearest_position(coordinate, axis_.scale, method_.rounding));
  }

  Expr interpolated(Expr coordinate) const {
    if (method_.filter == Filter::kLinear) {
      coordinate = maximum(minimum(coordinate, as_f32(x_.builder(), axis_.input - 1)), 0);
    }
    const Expr below = coordinate.apply(Fn::kFloor);
    std::optional<Expr> sum;
    std::optional<Expr> total;
    for (int64_t step = 1 - reach_of(method_.filter); step <= reach_of(method_.filter); ++step) {
      const Expr position = step == 0 ? below : below + step;
      const Expr weight = weight_at(position, coordinate - position);
      const Expr term = take(position) * aligned(weight);
      sum = sum ? *sum + term : term;
      total = total ? *total + weight : weight;
    }
    return method_.exclude_outside ? *sum / aligned(*total) : *sum;
  }

  // When shrinking, the filter widens so that every element of the input has a share in the result.
  Expr antialiased(const Expr& coordinate) const {
    Builder& builder = x_.builder();
    const Expr shrink = minimum(axis_.scale, 1);
    const Expr needed = (reach_of(method_.filter) / shrink).apply(Fn::kCeil).to(DType::kI64);
    // A scale too small to give one element of output needs no taps.
    const Dim reach = clamp(builder.as_dim(needed), 1, 2 * reach_of(method_.filter) * axis_.input + 2);
    const Expr center = with_trailing_axes(coordinate, 1);
    const Expr position =
        center.apply(Fn::kFloor) + (iota(builder, 2 * reach).to(DType::kF32) - as_f32(builder, reach - 1));
    const Expr weight = weight_at(position, (center - position) * shrink);
    const Expr terms = take(position) * aligned(weight / weight.reduce(Reduction::kSum, {1}));
    return {builder, squeeze(builder, terms.reduce(Reduction::kSum, {axis_.axis + 1}), {axis_.axis + 1})};
  }

 private:
  Expr take(const Expr& position) const {
    return {x_.builder(), x_.builder().gather(x_, clamped_index(position, axis_.input), axis_.axis)};
  }
  Expr weight_at(const Expr& position, const Expr& offset) const {
    const Expr weight = filter_weight(method_.filter, offset, method_.cubic_coefficient);
    return method_.exclude_outside ? where(is_inside(position, axis_.input), weight, 0) : weight;
  }
  Expr aligned(const Expr& weight) const {
    return with_trailing_axes(weight.to(x_.dtype()), x_.rank() - axis_.axis - 1);
  }

  const Expr& x_;
  const ResizedAxis& axis_;
  const Method& method_;
};

Expr resize_axis(const Expr& x, const ResizedAxis& axis, const Method& method) {
  x.builder().require(either(less(0, axis.input), equal(axis.output, 0)),
                      "axis {} is empty, so it cannot be resized to {}", {axis.axis, axis.output});
  if (axis.factor > 1 && repeats_elements(method)) return repeat_elements(x, axis);
  const AxisFilter filter(x, axis, method);
  const Expr coordinate = source_coordinates(axis, method.mapping);
  if (method.filter == Filter::kNearest) return filter.nearest(coordinate);
  return method.antialias ? filter.antialiased(coordinate) : filter.interpolated(coordinate);
}

Expr resize_axes(const Node& node, ResizedAxes axes, const Method& method) {
  if (method.mapping != Mapping::kCrop)
    std::erase_if(axes, [](const ResizedAxis& axis) { return axis.factor == 1; });
  Expr y = node.expr(0);
  if (axes.empty()) return y;
  const DType dtype = y.dtype();
  if (method.filter != Filter::kNearest && dtype != DType::kF64) y = y.to(DType::kF32);
  for (const ResizedAxis& axis : axes) y = resize_axis(y, axis, method);
  // onnxruntime truncates integers after plain linear interpolation, and rounds them after the others.
  const bool rounds =
      method.filter == Filter::kCubic || (method.filter == Filter::kLinear && method.antialias);
  if (rounds && !is_float(dtype)) y = (y + 0.5).apply(Fn::kFloor);
  return y.to(dtype);
}

Expr crop_and_resize(const Node& node, ResizedAxes axes, const Method& method) {
  Builder& builder = node.builder();
  const Value region = checked_vector(builder, node.input(1), 2 * axes.size(), "roi");
  for (size_t i = 0; i < axes.size(); ++i) {
    axes[i].crop_start = element_of(builder, region, i);
    axes[i].crop_end = element_of(builder, region, axes.size() + i);
  }
  std::erase_if(axes, [](const ResizedAxis& axis) {
    return axis.factor == 1 && uniform_value(axis.crop_start) == 0.0 && uniform_value(axis.crop_end) == 1.0;
  });
  Expr y = resize_axes(node, axes, method);
  for (const ResizedAxis& axis : axes) {
    const Expr inside = is_inside(source_coordinates(axis, Mapping::kCrop), axis.input);
    y = where(with_trailing_axes(inside, y.rank() - axis.axis - 1), y, node.real("extrapolation_value", 0));
  }
  return y;
}

Results upsample(const Node& node) {
  Value scales = node.optional_input(1);
  if (!scales) {
    const std::vector<double> given = node.reals("scales");
    scales = node.builder().constant(Tensor::from_floats(DType::kF32, {std::ssize(given)}, given));
  }
  return resize_axes(node, axes_from_scales(node, axis_range(0, node.input(0).rank()), scales),
                     read_method(node));
}

Results resize(const Node& node) {
  if (node.opset() < 11) return upsample(node);
  const int64_t rank = node.input(0).rank();
  const Extents axes = normalize_axes(node.integers("axes", axis_range(0, rank)), rank);
  expect(node.has_elements(2) || node.has_elements(3), "either scales or sizes must be given");
  ResizedAxes resized =
      node.has_elements(3) ? axes_from_sizes(node, axes) : axes_from_scales(node, axes, node.input(2));
  const Method method = read_method(node);
  if (method.mapping == Mapping::kCrop) return crop_and_resize(node, std::move(resized), method);
  return resize_axes(node, std::move(resized), method);
}

}  // namespace

OperatorTable resize_operators() { return {{"Resize", resize}, {"Upsample", upsample}}; }

}  // namespace dg::onnx
