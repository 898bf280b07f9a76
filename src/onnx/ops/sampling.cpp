#include <limits>

#include "ir/ops/pooling.hpp"
#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/interpolation.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/window.hpp"

// Operators that read an image at places which come from data.
namespace dg::onnx {
namespace {

Results roi_align(const Node& node) {
  Builder& builder = node.builder();
  // The attribute came with opset 16, and with a default other than the behaviour until then.
  const bool half_pixel = node.opset() >= 16 && node.choice("coordinate_transformation_mode",
                                                            {"half_pixel", "output_half_pixel"}) == 0;
  const op::RoiAlign align = {.height = node.integer("output_height", 1),
                              .width = node.integer("output_width", 1),
                              .samples = node.integer("sampling_ratio", 0),
                              .scale = node.real("spatial_scale", 1),
                              .half_pixel = half_pixel,
                              .maximum = node.choice("mode", {"avg", "max"}) == 1};
  const Value x = channels_last(builder, node.input(0));
  return channels_first(builder,
                        builder.add(align, {x, node.expr(1).widened(), node.expr(2).to(DType::kI64)}));
}

// Which positions of an axis of that size lie in each bin of each region: [regions, bins, size].
Expr bin_members(const Expr& low, const Expr& high, int64_t bins, const Dim& size) {
  Builder& builder = low.builder();
  const Expr step = maximum(high - low + 1, 1) / bins;
  const Expr bin = iota(builder, bins).to(low.dtype()).reshape({bins, 1});
  const Expr position = iota(builder, size).to(low.dtype()) - low;
  return (position >= (bin * step).apply(Fn::kFloor)) & (position < ((bin + 1) * step).apply(Fn::kCeil));
}

// (x [regions, channels, a, size], members [regions, bins, size]) -> [regions, channels, bins, a].
Expr largest_of_bins(const Expr& x, const Expr& members) {
  Builder& builder = x.builder();
  const Expr kept = where(Expr(builder, unsqueeze(builder, members, {1, 3})), unsqueeze(builder, x, {2}),
                          -std::numeric_limits<double>::infinity());
  return {builder, squeeze(builder, kept.reduce(Reduction::kMax, {4}), {4})};
}

Results max_roi_pool(const Node& node) {
  Builder& builder = node.builder();
  const Value x = node.input(0);
  const Expr regions = node.expr(1).widened();
  const Extents bins = node.integers("pooled_shape");
  expect(x.rank() == 4 && regions.rank() == 2, "expected images of rank 4 and regions of rank 2, but got ",
         x.type(), " and ", node.input(1).type());
  expect(bins.size() == 2 && bins[0] > 0 && bins[1] > 0, "pooled_shape is ", bins,
         ", not two positive sizes");
  builder.require(equal(regions.dim(1), 5), "a region has {} values, not 5", {regions.dim(1)});

  const auto column = [&](int64_t position) { return node.expr(builder.slice(regions, 1, position, 1)); };
  const auto corner = [&](int64_t position) {
    const Expr exact = with_trailing_axes(column(position), 1) * node.real("spatial_scale", 1);
    return exact.apply(Fn::kSign) * (exact.apply(Fn::kAbs) + 0.5).apply(Fn::kFloor);
  };
  const Expr rows = bin_members(corner(2), corner(4), bins[0], x.dim(2));
  const Expr columns = bin_members(corner(1), corner(3), bins[1], x.dim(3));
  const Expr images = node.expr(builder.gather(x, builder.flatten(column(0).to(DType::kI64))));
  const Expr largest = largest_of_bins(largest_of_bins(images, columns), rows);

  const auto occupied = [&](const Expr& members, const Shape& shape) {
    return (members.to(DType::kI32).reduce(Reduction::kSum, {2}) > 0)
        .reshape(joined({regions.dim(0), 1}, shape));
  };
  return where(occupied(rows, {bins[0], 1}) & occupied(columns, {1, bins[1]}), largest, 0);
}

Sampling read_sampling(const Node& node) {
  // Opset 20 renamed bilinear and bicubic.
  constexpr std::array kFilters = {Filter::kLinear, Filter::kLinear, Filter::kNearest, Filter::kCubic,
                                   Filter::kCubic};
  const std::array paddings = {
      Sampling::Padding::kZeros, Sampling::Padding::kBorder,
      node.flag("align_corners") ? Sampling::Padding::kMirrorAtElement : Sampling::Padding::kMirrorAtEdge};
  return {kFilters[node.choice("mode", {"linear", "bilinear", "nearest", "cubic", "bicubic"})],
          paddings[node.choice("padding_mode", {"zeros", "border", "reflection"})]};
}

Results grid_sample(const Node& node) {
  Builder& builder = node.builder();
  const Sampling sampling = read_sampling(node);
  const DType dtype = real_type_for(node.input(0).dtype());
  Expr x = node.expr(channels_last(builder, node.input(0)));
  if (sampling.filter != Filter::kNearest) x = x.to(dtype);
  const Expr grid = node.expr(1).to(dtype);
  const int64_t rank = x.rank() - 2;
  expect(grid.rank() == x.rank(), "the grid is ", node.input(1).type(), ", but the input has rank ",
         x.rank());
  builder.require(equal(grid.dim(rank + 1), rank), "a point of the grid has {} coordinates, not {}",
                  {grid.dim(rank + 1), rank});

  const Shape output = spatial_sizes(grid);
  std::vector<Expr> coordinates;
  for (int64_t axis = 0; axis < rank; ++axis) {
    // A point lists its coordinates from the last axis to the first, each from -1 to 1.
    const Expr unit = node.expr(builder.slice(grid, rank + 1, rank - 1 - axis, 1))
                          .reshape({grid.dim(0), element_count(output)});
    const Expr size = size_as(builder, x.dim(1 + axis), dtype);
    coordinates.push_back(node.flag("align_corners") ? (unit + 1) / 2 * (size - 1)
                                                     : ((unit + 1) * size - 1) / 2);
  }
  const Expr y = sample(x, coordinates, sampling).to(node.input(0).dtype());
  return channels_first(builder, y.reshape(joined(joined({x.dim(0)}, output), {x.dim(rank + 1)})));
}

// The centres of the elements of an axis, from -1 to 1.
Expr unit_coordinates(Builder& builder, const Dim& size, DType dtype, bool align_corners) {
  const Expr twice = iota(builder, size).to(dtype) * 2;
  if (align_corners) return twice / size_as(builder, max(size - 1, 1), dtype) - 1;
  return (twice + 1) / size_as(builder, size, dtype) - 1;
}

Results affine_grid(const Node& node) {
  Builder& builder = node.builder();
  const Expr theta = node.expr(0).widened();
  const Shape size = node.input_dims(1);
  expect(size.size() == 4 || size.size() == 5, "size has ", size.size(), " elements, not 4 or 5");
  const int64_t rank = std::ssize(size) - 2;
  const Shape output = axes_of(size, 2, 2 + rank);

  Values homogeneous;
  for (int64_t axis = rank - 1; axis >= 0; --axis) {
    const Expr unit = unit_coordinates(builder, output[axis], theta.dtype(), node.flag("align_corners"));
    homogeneous.push_back(builder.broadcast(along_axis(builder, unit, axis, rank), output));
  }
  homogeneous.push_back(builder.filled({theta.dtype(), output}, 1));
  const Expr points = node.expr(stack(builder, homogeneous, rank)).reshape({element_count(output), rank + 1});
  return matrix_product(points, theta, {.transposed_b = true, .exact = true})
      .reshape(joined(joined({size[0]}, output), {rank}))
      .to(node.input(0).dtype());
}

}  // namespace

OperatorTable sampling_operators() {
  return {{"AffineGrid", affine_grid},
          {"GridSample", grid_sample},
          {"MaxRoiPool", max_roi_pool},
          {"RoiAlign", roi_align}};
}

}  // namespace dg::onnx
