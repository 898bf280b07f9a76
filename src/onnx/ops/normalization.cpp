#include "onnx/ops/normalization.hpp"

#include "ir/ops/pooling.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

namespace dg::onnx {
namespace {

constexpr double kEpsilon = 1e-5F;

struct Moments {
  Moments(const Expr& x, const Extents& axes)
      : average(mean(x.builder(), x, axes)),
        centered(x - average),
        variance(mean(x.builder(), centered * centered, axes)) {}

  Expr average;
  Expr centered;
  Expr variance;
};

Expr deviation(const Node& node, const Expr& variance, double epsilon = kEpsilon) {
  return (variance + node.real("epsilon", epsilon)).apply(Fn::kSqrt);
}

Expr batch_of_channels(const Node& node) {
  expect(node.input(0).rank() >= 2, "expected a tensor of [batch, channels, ...], but got ",
         node.input(0).type());
  return node.expr(0).widened();
}

// An input that has a value for each index of axis 1 of `x`, shaped to broadcast against it.
Expr per_channel(const Node& node, size_t position, const Expr& x) {
  const Expr values = node.expr(position).to(x.dtype());
  if (x.rank() == 1) return values;
  expect(values.rank() >= 1 && values.rank() < x.rank(), "input ", position, " is ",
         node.input(position).type(), ", which does not suit a tensor of rank ", x.rank());
  node.builder().require(equal(values.dim(0), x.dim(1)), "input {} has {} values, but there are {} channels",
                         {static_cast<int64_t>(position), values.dim(0), x.dim(1)});
  return with_trailing_axes(values, x.rank() - 1 - values.rank());
}

Expr channels_rescaled(const Node& node, const Expr& x) {
  return x * per_channel(node, 1, x) + per_channel(node, 2, x);
}

Results batch_normalization_in_training(const Node& node) {
  const Expr x = batch_of_channels(node);
  Extents axes = axis_range(1, x.rank());
  axes.front() = 0;
  const Moments moments(x, axes);
  const double momentum = node.real("momentum", 0.9F);
  const auto running = [&](size_t position, const Expr& current) {
    const Expr before = node.expr(position);
    return (before.to(x.dtype()) * momentum + current.reshape({x.dim(1)}) * (1 - momentum))
        .to(before.dtype());
  };
  const Expr y = channels_rescaled(node, moments.centered / deviation(node, moments.variance));
  return Values{y.to(node.input(0).dtype()), running(3, moments.average), running(4, moments.variance)};
}

Results batch_normalization(const Node& node) {
  if (node.flag("training_mode")) return batch_normalization_in_training(node);
  const Expr x = node.expr(0).widened();
  const Expr scale = per_channel(node, 1, x) / deviation(node, per_channel(node, 4, x));
  const Expr shift = per_channel(node, 2, x) - per_channel(node, 3, x) * scale;
  return (x * scale + shift).to(node.input(0).dtype());
}

Results instance_normalization(const Node& node) {
  const Expr x = batch_of_channels(node);
  return channels_rescaled(node, standardized(node, x, axis_range(2, x.rank()))).to(node.input(0).dtype());
}

Results group_normalization(const Node& node) {
  const Expr x = batch_of_channels(node);
  const int64_t groups = node.integer("num_groups");
  const Dim channels = split_evenly(node.builder(), x.dim(1), groups, "channels", "groups");
  const Dim area = element_count(axes_of(x.shape(), 2, x.rank()));
  const Expr grouped = standardized(node, x.reshape({x.dim(0), groups, channels * area}), {2});
  // Until opset 21 the scale and the bias were for each group.
  const bool per_group = node.input(1).count() == groups;
  const Expr y = channels_rescaled(node, per_group ? grouped : grouped.reshape(x.shape()));
  return y.reshape(x.shape()).to(node.input(0).dtype());
}

Extents normalized_axes(const Node& node, const Expr& x) {
  return axis_range(node.axis("axis", x.rank(), -1), x.rank());
}

// x times the input at `position`, plus the next input if there is one.
Expr rescaled(const Node& node, const Expr& x, size_t position) {
  const Expr y = x * node.expr(position).to(x.dtype());
  return node.has_input(position + 1) ? y + node.expr(position + 1).to(x.dtype()) : y;
}

Results layer_normalization(const Node& node) {
  const Expr x = node.expr(0).widened();
  const Moments moments(x, normalized_axes(node, x));
  const Expr spread = deviation(node, moments.variance);
  const DType stash = node.dtype("stash_type", DType::kF32);
  return Values{rescaled(node, moments.centered / spread, 1).to(node.input(0).dtype()),
                moments.average.to(stash), (1 / spread).to(stash)};
}

Results skip_layer_normalization(const Node& node) {
  const DType dtype = node.input(0).dtype();
  Expr x = node.expr(0).widened() + node.expr(1).widened();
  if (node.has_input(4)) x = x + node.expr(4).widened();
  const Moments moments(x, normalized_axes(node, x));
  const Expr spread = deviation(node, moments.variance, 1e-12F);
  return Values{rescaled(node, moments.centered / spread, 2).to(dtype), moments.average.to(DType::kF32),
                (1 / spread).to(DType::kF32), x.to(dtype)};
}

Results rms_normalization(const Node& node) {
  const Expr x = node.expr(0).widened();
  const Expr spread = root_mean_square(node, x, normalized_axes(node, x));
  return Values{rescaled(node, x / spread, 1).to(node.input(1).dtype()),
                (1 / spread).to(node.dtype("stash_type", DType::kF32))};
}

Results lp_normalization(const Node& node) {
  const Expr x = node.expr(0).widened();
  const Extents axes = {node.axis("axis", x.rank(), -1)};
  const int64_t p = node.integer("p", 2);
  expect(p == 1 || p == 2, "p is ", p, ", but must be 1 or 2");
  const Expr norm = p == 1 ? x.apply(Fn::kAbs).reduce(Reduction::kSum, axes)
                           : (x * x).reduce(Reduction::kSum, axes).apply(Fn::kSqrt);
  return where(equals(norm, 0), 0, x / norm).to(node.input(0).dtype());
}

Results mean_variance_normalization(const Node& node) {
  const Expr x = node.expr(0).widened();
  // Before opset 9, two flags stood in place of the axes.
  const Extents usual = node.flag("across_channels") ? Extents{0, 1, 2, 3} : Extents{0, 2, 3};
  const Moments moments(x, normalize_axes(node.integers("axes", usual), x.rank()));
  if (!node.flag("normalize_variance", true)) return moments.centered.to(node.input(0).dtype());
  return (moments.centered / (moments.variance.apply(Fn::kSqrt) + 1e-9)).to(node.input(0).dtype());
}

Results local_response_normalization(const Node& node) {
  const Expr x = batch_of_channels(node);
  const int64_t size = node.integer("size");
  expect(size >= 1, "size is ", size, ", but must be at least 1");
  // The pool slides along the channels, and takes the pixels for its own channels.
  const op::Pool pool = {op::Pool::Kind::kSum, {size}, {{1}, {1}, {(size - 1) / 2}, {x.dim(1)}}};
  const Expr squares = (x * x).reshape({x.dim(0), x.dim(1), element_count(axes_of(x.shape(), 2, x.rank()))});
  const Expr sums = node.expr(node.builder().add(pool, {squares})).reshape(x.shape());
  const Expr base = node.real("bias", 1) + node.real("alpha", 1e-4F) / size * sums;
  return (x / base.apply(Fn::kPow, node.real("beta", 0.75))).to(node.input(0).dtype());
}

}  // namespace

Expr standardized(const Node& node, const Expr& x, const Extents& axes, double epsilon) {
  const Moments moments(x, axes);
  return moments.centered / deviation(node, moments.variance, epsilon);
}

Expr root_mean_square(const Node& node, const Expr& x, const Extents& axes, double epsilon) {
  return deviation(node, mean(node.builder(), x * x, axes), epsilon);
}

OperatorTable normalization_operators() {
  return {{"BatchNormalization", batch_normalization},
          {"GroupNormalization", group_normalization},
          {"InstanceNormalization", instance_normalization},
          {"LRN", local_response_normalization},
          {"LayerNormalization", layer_normalization},
          {"LpNormalization", lp_normalization},
          {"MeanVarianceNormalization", mean_variance_normalization},
          {"RMSNormalization", rms_normalization},
          // onnxruntime's optimiser writes this one into the default domain.
          {"SimplifiedLayerNormalization", rms_normalization, Accepted{2, "axis epsilon stash_type"}},
          {"com.microsoft.SkipLayerNormalization", skip_layer_normalization, Accepted{5, "epsilon"}}};
}

}  // namespace dg::onnx
