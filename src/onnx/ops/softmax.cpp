#include "onnx/ops/softmax.hpp"

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"

// Softmax, its relatives, and the losses that are built on it.
namespace dg::onnx {
namespace {

Expr log_softmax(const Expr& x, const Extents& axes) {
  const Expr shifted = x - x.reduce(Reduction::kMax, axes);
  return shifted - shifted.apply(Fn::kExp).reduce(Reduction::kSum, axes).apply(Fn::kLog);
}

Extents axes_of_node(const Node& node) { return softmax_axes(node, node.input(0).rank(), node.opset()); }

template <Expr (*kFunction)(const Expr&, const Extents&)>
Results over_axes(const Node& node) {
  return kFunction(node.expr(0).widened(), axes_of_node(node)).to(node.input(0).dtype());
}

Results hardmax(const Node& node) {
  const Expr x = node.expr(0);
  if (x.value().count() == 0) return x;
  const Extents axes = axes_of_node(node);
  const auto count = [&](int64_t first, int64_t last) {
    return element_count(axes_of(x.shape(), first, last));
  };
  const Dim length = count(axes.front(), axes.back() + 1);
  const Expr lanes = x.reshape({count(0, axes.front()), length, count(axes.back() + 1, x.rank())});
  const Expr position = iota(node.builder(), length).reshape({length, 1});
  return equals(position, lanes.reduce(Reduction::kArgMax, {1})).to(x.dtype()).reshape(x.shape());
}

Expr likelihood_loss(const Node& node, const Expr& log_probabilities) {
  Builder& builder = node.builder();
  Expr labels = node.expr(1).to(DType::kI64);
  expect(labels.rank() + 1 == log_probabilities.rank(), "the scores are ", node.input(0).type(),
         ", so the labels cannot be ", node.input(1).type());
  Expr counts = node.expr(builder.filled({DType::kBool, labels.shape()}, 1));
  if (node.has("ignore_index")) {
    counts = !equals(labels, builder.size(node.integer("ignore_index")));
    labels = where(counts, labels, 0);
  }
  const Value picked = gather_elements(builder, log_probabilities, unsqueeze(builder, labels, {1}), 1);
  const Expr weights = node.has_input(2) ? where(counts, builder.gather(node.expr(2).widened(), labels), 0)
                                         : counts.to(log_probabilities.dtype());
  const Expr losses = where(counts, -weights * squeeze(builder, picked, {1}), 0);

  const auto total = [](const Expr& x) {
    return x.reduce(Reduction::kSum, axis_range(0, x.rank())).reshape({});
  };
  const size_t reduction = node.choice("reduction", {"mean", "sum", "none"});
  if (reduction == 2) return losses;
  return reduction == 1 ? total(losses) : total(losses) / total(weights);
}

Expr scores_of(const Node& node) {
  expect(node.input(0).rank() >= 2, "expected scores of [batch, classes, ...], but got ",
         node.input(0).type());
  return node.expr(0).widened();
}

Results negative_log_likelihood_loss(const Node& node) {
  return likelihood_loss(node, scores_of(node)).to(node.input(0).dtype());
}

Results softmax_cross_entropy_loss(const Node& node) {
  const DType dtype = node.input(0).dtype();
  const Expr log_probabilities = log_softmax(scores_of(node), {1});
  return Values{likelihood_loss(node, log_probabilities).to(dtype), log_probabilities.to(dtype)};
}

}  // namespace

Expr softmax(const Expr& x, const Extents& axes) {
  const Expr powers = (x - x.reduce(Reduction::kMax, axes)).apply(Fn::kExp);
  return powers / powers.reduce(Reduction::kSum, axes);
}

Extents softmax_axes(const Node& node, int64_t rank, int64_t opset) {
  if (opset >= 13) return {node.axis("axis", rank, -1)};
  return axis_range(node.axis("axis", rank, 1), rank);
}

OperatorTable softmax_operators() {
  return {{"Hardmax", hardmax},
          {"LogSoftmax", over_axes<log_softmax>},
          {"NegativeLogLikelihoodLoss", negative_log_likelihood_loss},
          {"Softmax", over_axes<softmax>},
          {"SoftmaxCrossEntropyLoss", softmax_cross_entropy_loss}};
}

}  // namespace dg::onnx
