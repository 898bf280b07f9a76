#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// Operators that ONNX dropped in its release 1.5, and that the oldest published models still use. The others
// of their kind are activations, or an older name of Slice.
namespace dg::onnx {
namespace {

Expr batch_of_images(const Node& node) {
  expect(node.input(0).rank() == 4, "expected images of [batch, channels, height, width], but got ",
         node.input(0).type());
  return node.expr(0);
}

Results import_scale(const Node& node) {
  return (node.expr(0).widened() * node.real("scale", 1)).to(node.input(0).dtype());
}

Results import_image_scaler(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = batch_of_images(node).widened();
  Expr y = x * node.real("scale", 1);
  if (const std::vector<double> bias = node.reals("bias", {}); !bias.empty()) {
    builder.require(equal(x.dim(1), std::ssize(bias)), "bias has {} values, but there are {} channels",
                    {std::ssize(bias), x.dim(1)});
    y = y + builder.constant(Tensor::from_floats(x.dtype(), {std::ssize(bias), 1, 1}, bias));
  }
  return y.to(node.input(0).dtype());
}

// `border` is left, top, right, bottom. `scale`, if given, is the height and width that are kept.
Results import_crop(const Node& node) {
  Builder& builder = node.builder();
  Value x = batch_of_images(node);
  const Shape border = as_shape(builder, shape_of(node.integers("border")), "a border");
  const Shape kept = as_shape(builder, shape_of(node.integers("scale", {})), "a size in scale");
  expect(border.size() == 4, "border has ", border.size(), " values, not 4");
  expect(kept.empty() || kept.size() == 2, "scale has ", kept.size(), " values, not 2");
  for (const int64_t axis : {2, 3}) {
    const Dim size = x.dim(axis);
    const Dim& before = border[3 - axis];
    const Dim count = kept.empty() ? size - before - border[5 - axis] : kept[axis - 2];
    builder.require(both(less_equal(0, count), less_equal(before + count, size)),
                    "axis {} has {} elements, too few for this crop", {axis, size});
    x = builder.slice(x, axis, before, max(count, 0));
  }
  return x;
}

}  // namespace

OperatorTable experimental_operators() {
  return {{"Crop", import_crop}, {"ImageScaler", import_image_scaler}, {"Scale", import_scale}};
}

}  // namespace dg::onnx
