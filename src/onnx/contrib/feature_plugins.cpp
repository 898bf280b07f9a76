#include <cmath>

#include "ir/ops/pooling.hpp"
#include "onnx/contrib/operands.hpp"
#include "onnx/contrib/routing.hpp"
#include "onnx/graph.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/window.hpp"

// TensorRT's and mmdeploy's plug-ins that sample a detector's features, and the small ones beside them.
namespace dg::onnx {
namespace {

// For a plug-in that is one of ONNX's operators in another spelling.
Results import_as(const Node& node, const std::string& type, const std::vector<size_t>& inputs,
                  std::vector<Attribute> attributes) {
  const NodeDef definition = node.respelled(type, inputs, std::move(attributes));
  return import_operator(Node(node.scope(), definition), definition);
}

Results grid_sampler(const Node& node) {
  const auto named = [&](std::string_view name, const std::array<std::string, 3>& choices) {
    const int64_t code = node.integer(name, 0);
    expect(code >= 0 && code < std::ssize(choices), "the attribute '", name, "' is ", code,
           ", not 0, 1 or 2");
    return choices[code];
  };
  return import_as(
      node, "GridSample", {0, 1},
      {{.name = "mode", .value = named("interpolation_mode", {"linear", "nearest", "cubic"})},
       {.name = "padding_mode", .value = named("padding_mode", {"zeros", "border", "reflection"})},
       {.name = "align_corners", .value = node.integer("align_corners", 0)}});
}

template <bool kModulated>
Results mmcv_deform_conv(const Node& node) {
  // The padding of each axis comes once, or once for each end.
  const Extents given = node.integers("padding", {0, 0});
  expect(given.size() == 2 || given.size() == 4, "the attribute 'padding' is ", given,
         ", but 2 or 4 values are needed");
  const Extents pads = given.size() == 2 ? Extents{given[0], given[1], given[0], given[1]}
                                         : Extents{given[0], given[2], given[1], given[3]};
  return import_as(node, "DeformConv",
                   kModulated ? std::vector<size_t>{0, 3, 1, 4, 2} : std::vector<size_t>{0, 2, 1},
                   {{.name = "pads", .value = pads},
                    {.name = "strides", .value = node.integers("stride", {})},
                    {.name = "dilations", .value = node.integers("dilation", {})},
                    {.name = "group", .value = positive(node, "groups", 1)},
                    {.name = "offset_group", .value = positive(node, "deform_groups", 1)}});
}

Results mmdeploy_instance_normalization(const Node& node) {
  return import_as(node, "InstanceNormalization", {0, 1, 2},
                   {{.name = "epsilon", .value = node.real("epsilon", 1e-5F)}});
}

// A region goes up one level each time that its side doubles from `finest_scale`.
Expr pyramid_levels(const Node& node, const Expr& sizes, int64_t levels) {
  const Expr side = (sliced(sizes, 1, 0, 1) * sliced(sizes, 1, 1, 1)).apply(Fn::kSqrt);
  const Expr ratio = side / positive(node, "finest_scale", 56) + 1e-6;
  Expr level = node.expr(node.builder().filled({DType::kI64, side.shape()}, 0));
  for (int above = 1; above < levels; ++above)
    level = level + (ratio >= std::ldexp(1, above)).to(DType::kI64);
  return level;
}

Results multi_level_roi_align(const Node& node) {
  Builder& builder = node.builder();
  refuse_unless(node, "pool_mode", 1);
  const std::vector<double> strides = node.reals("featmap_strides");
  expect(!strides.empty() && strides.size() + 1 == node.input_count(), "the attribute 'featmap_strides' has ",
         strides.size(), " values, but there are ", node.input_count(), " inputs with the regions");
  const Slot slot = {0, "rois"};
  const Expr regions = shaped(node, slot, {ranked(node, slot, 2).dim(0), 5}).widened();
  const Expr images = sliced(regions, 1, 0, 1).reshape({regions.dim(0)}).to(DType::kI64);
  Expr low = sliced(regions, 1, 1, 2);
  Expr high = sliced(regions, 1, 3, 2);
  const Expr levels = pyramid_levels(node, high - low, std::ssize(strides));
  if (const double factor = node.real("roi_scale_factor", -1); factor > 0) {
    const Expr center = (low + high) * 0.5;
    const Expr reach = (high - low + 1) * (factor / 2) - 0.5;
    low = center - reach;
    high = center + reach;
  }
  const Expr boxes = node.expr(builder.concat({low, maximum(low, high)}, 1));
  const Expr pooled = routed(node, levels, std::ssize(strides), [&](int64_t level, Value members) {
    const op::RoiAlign align = {.height = positive(node, "output_height", 7),
                                .width = positive(node, "output_width", 7),
                                .samples = node.integer("sampling_ratio", 2),
                                .scale = 1 / strides[level],
                                .half_pixel = node.flag("aligned")};
    return node.expr(builder.add(align, {channels_last(builder, node.input(1 + level)),
                                         gathered(boxes, members), gathered(images, members)}));
  });
  return channels_first(builder, squeeze(builder, pooled, {1}));
}

// One of the two pixels beside each point along an axis.
struct Neighbour {
  Expr index;
  Expr weight;
  Expr is_inside;
};

std::array<Neighbour, 2> neighbours(const Expr& share, const Expr& size) {
  const Expr length = size.to(share.dtype());
  const Expr exact = share * length - 0.5;
  const Expr below = exact.apply(Fn::kFloor);
  const auto at = [&](const Expr& place, const Expr& weight) {
    const Expr is_inside = (place >= 0) & (place < length);
    return Neighbour{where(is_inside, place, 0).to(DType::kI64), weight, is_inside};
  };
  return {at(below, 1 - (exact - below)), at(below + 1, exact - below)};
}

// [batch, queries, heads, size]. The levels' sizes stay tensors, so they may come from data.
Expr deformable_attention(const Node& node) {
  Builder& builder = node.builder();
  const Expr value = ranked(node, {0, "value"}, 4);
  const Dim& heads = value.dim(2);
  const Expr given = ranked(node, {4, "attention_weights"}, 5);
  const Shape points = {value.dim(0), given.dim(1), heads, given.dim(3), given.dim(4)};
  const Expr weights = shaped(node, {4, "attention_weights"}, points).widened();
  const Expr places = shaped(node, {3, "sampling_locations"}, joined(points, {2})).widened();
  const Expr sizes = whole_numbers(node, {1, "spatial_shapes"}, {points[3], 2});
  const Expr starts = with_trailing_axes(whole_numbers(node, {2, "level_start_index"}, {points[3]}), 1);
  const Expr width = sliced(sizes, 1, 1, 1);

  const Expr pixels = value.reshape({value.dim(0), value.dim(1) * heads, value.dim(3)});
  const Expr head = iota(builder, heads).reshape({heads, 1, 1});
  const auto rows = neighbours(sliced(places, 5, 1, 1).reshape(points), sliced(sizes, 1, 0, 1));
  const auto columns = neighbours(sliced(places, 5, 0, 1).reshape(points), width);
  std::optional<Expr> sum;
  for (const Neighbour& row : rows) {
    for (const Neighbour& column : columns) {
      const Expr index = (starts + row.index * width + column.index) * size_as(builder, heads) + head;
      const Expr term =
          gathered(pixels, index, 1, 1).widened() * with_trailing_axes(row.weight * column.weight, 1);
      const Expr counted = where(with_trailing_axes(row.is_inside & column.is_inside, 1), term, 0);
      sum = sum ? *sum + counted : counted;
    }
  }
  const Expr total = (*sum * with_trailing_axes(weights, 1)).reduce(Reduction::kSum, {3, 4});
  return total.reshape({points[0], points[1], heads, value.dim(3)}).to(value.dtype());
}

Results tensorrt_deformable_attention(const Node& node) { return deformable_attention(node); }

Results mmcv_deformable_attention(const Node& node) {
  const Expr y = deformable_attention(node);
  return y.reshape({y.dim(0), y.dim(1), y.dim(2) * y.dim(3)});
}

Results gather_topk(const Node& node) {
  const Slot slot = {1, "index"};
  const Expr indices = whole_numbers(node, slot, rows_of(node, slot).shape());
  return gathered(node.expr(0), indices, indices.rank() - 1, indices.rank() - 1);
}

// The anchors at every pixel. The other two inputs only tell the height and the width.
Results grid_priors(const Node& node) {
  Builder& builder = node.builder();
  const Slot slot = {0, "base_anchors"};
  const Expr anchors = shaped(node, slot, {ranked(node, slot, 2).dim(0), 4});
  const auto shifts = [&](Slot length, std::string_view stride, int64_t trailing) {
    const Expr steps = iota(builder, ranked(node, length, 1).dim(0)) * positive(node, stride);
    return with_trailing_axes(steps.to(anchors.dtype()), trailing);
  };
  const Expr is_x = equals(iota(builder, 4).apply(Fn::kMod, 2), 0);
  const Expr all =
      anchors + where(is_x, shifts({2, "width"}, "stride_w", 2), shifts({1, "height"}, "stride_h", 3));
  return all.reshape({all.dim(0) * all.dim(1) * all.dim(2), 4});
}

}  // namespace

OperatorTable feature_plugin_operators() {
  constexpr std::string_view kDeformAttributes = "deform_groups dilation groups padding stride";
  return {
      {"MultiscaleDeformableAttnPlugin_TRT", tensorrt_deformable_attention,
       Accepted{5, "plugin_namespace plugin_version"}},
      {"mmdeploy.GatherTopk", gather_topk, Accepted{2}},
      {"mmdeploy.GridPriorsTRT", grid_priors, Accepted{3, "stride_h stride_w"}},
      {"mmdeploy.MMCVDeformConv2d", mmcv_deform_conv<false>, Accepted{3, kDeformAttributes}},
      {"mmdeploy.MMCVModulatedDeformConv2d", mmcv_deform_conv<true>, Accepted{5, kDeformAttributes}},
      {"mmdeploy.MMCVMultiLevelRoiAlign", multi_level_roi_align,
       Accepted{SIZE_MAX,
                "aligned featmap_strides finest_scale output_height output_width pool_mode "
                "roi_scale_factor sampling_ratio"}},
      {"mmdeploy.MMCVMultiScaleDeformableAttention", mmcv_deformable_attention, Accepted{5, "im2col_step"}},
      {"mmdeploy.TRTInstanceNormalization", mmdeploy_instance_normalization, Accepted{3, "epsilon"}},
      {"mmdeploy.grid_sampler", grid_sampler, Accepted{2, "align_corners interpolation_mode padding_mode"}}};
}

}  // namespace dg::onnx
