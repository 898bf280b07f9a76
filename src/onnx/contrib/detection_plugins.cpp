#include <cmath>

#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "onnx/contrib/operands.hpp"
#include "onnx/operators.hpp"

// TensorRT's and mmdeploy's forms of NMS. Each gives a fixed number of rows for each image, best first.
namespace dg::onnx {
namespace {

constexpr double kRejected = -HUGE_VAL;
constexpr Slot kBoxes = {0, "boxes"};
constexpr Slot kScores = {1, "scores"};

struct Best {
  Best(const Expr& keys, const Dim& count)
      : Best(keys.builder(), keys.builder().add_instruction(op::TopK{keys.rank() - 1, count}, {keys})) {}
  Best(Builder& builder, Instruction& topk)
      : scores(builder, topk.result(0)), places(builder, topk.result(1)) {}

  Expr scores;
  Expr places;
};

// What a plug-in is given: scores [batch, n, classes], and boxes [batch, n, 1 or classes, 4].
struct Proposals {
  explicit Proposals(const Node& node)
      : scores(node.expr(kScores.position).to(DType::kF32)),
        boxes(node.expr(kBoxes.position).to(DType::kF32)) {
    Builder& builder = node.builder();
    scores = scores.rank() == 4 ? node.expr(squeeze(builder, scores, {3}))
                                : ranked(node, kScores, 3).to(DType::kF32);
    const Shape front = {scores.dim(0), scores.dim(1)};
    const Dim sets = boxes.rank() == 4 ? boxes.dim(2) : 1;
    shaped(node, kBoxes, joined(front, boxes.rank() == 4 ? Shape{sets, 4} : Shape{4}));
    builder.require(either(equal(sets, 1), equal(sets, classes())),
                    "there are boxes for {} classes, and scores for {}", {sets, classes()});
    boxes = boxes.reshape(joined(front, {sets, 4}));
  }

  const Dim& batch() const { return scores.dim(0); }
  const Dim& count() const { return scores.dim(1); }
  const Dim& classes() const { return scores.dim(2); }

  Expr scores_where(const Expr& passes, int64_t background) const {
    Builder& builder = scores.builder();
    return where(
        background < 0 ? passes : passes & !equals(iota(builder, classes()), builder.size(background)),
        scores, kRejected);
  }

  // `items` is [batch, ...].
  Expr boxes_of(const Expr& items, const Expr& labels) const {
    const Expr sets = size_as(boxes.builder(), boxes.dim(2));
    return gathered(boxes.reshape({batch(), count() * boxes.dim(2), 4}),
                    items * sets + minimum(labels, sets - 1), 1, 1);
  }

  Expr scores;
  Expr boxes;
};

// The two points of each box.
std::pair<Expr, Expr> points_of(const Expr& boxes) {
  return {sliced(boxes, boxes.rank() - 1, 0, 2), sliced(boxes, boxes.rank() - 1, 2, 2)};
}

Expr box_of(const Expr& first, const Expr& second) {
  return {first.builder(), first.builder().concat({first, second}, first.rank() - 1)};
}

Expr upright(const Expr& boxes) {
  const auto [first, second] = points_of(boxes);
  return box_of(minimum(first, second), maximum(first, second));
}

// (boxes [lists, m, 4], scores [lists, classes, m]) -> [lists, m]: whether NMS keeps a box for any class.
Expr survivors(const Expr& boxes, const Expr& scores, double overlap, int64_t most) {
  Builder& builder = boxes.builder();
  const Expr rows(
      builder, builder.add(op::Nms{.per_class = most}, {boxes, scores, builder.scalar(DType::kF32, overlap),
                                                        builder.scalar(DType::kF32, kRejected)}));
  const Expr places =
      (sliced(rows, 1, 0, 1) * size_as(builder, boxes.dim(1)) + sliced(rows, 1, 2, 1)).reshape({rows.dim(0)});
  const Value marks =
      builder.add(op::Scatter{}, {builder.filled({DType::kI32, {boxes.dim(0) * boxes.dim(1)}}, 0), places,
                                  builder.filled({DType::kI32, places.shape()}, 1)});
  return Expr(builder, marks).reshape({boxes.dim(0), boxes.dim(1)}) > 0;
}

// The best of each image's candidates [batch, m] that are kept, in so many rows.
class Detections {
 public:
  Detections(const Expr& scores, const Expr& kept, int64_t rows)
      : best_(where(kept, scores, kRejected), min(rows, scores.dim(1))), rows_(rows) {}

  Expr count() const { return is_used().to(DType::kI32).reduce(Reduction::kSum, {1}); }
  // From a value for each candidate.
  Expr column(const Expr& values, double unused) const {
    const Expr used =
        where(with_trailing_axes(is_used(), values.rank() - 2), gathered(values, best_.places, 1, 1), unused);
    return extended(used, 1, rows_ - used.dim(1), unused);
  }

 private:
  Expr is_used() const { return best_.scores > kRejected; }

  Best best_;
  int64_t rows_;
};

// Corners, from either coding, and from offsets if there are anchors.
Expr decoded_boxes(const Node& node, const Proposals& given, const Expr& items, const Expr& labels) {
  const bool is_centered = node.integer("box_coding", 0) == 1;
  if (!is_centered) refuse_unless(node, "box_coding", 0);
  const Expr boxes = given.boxes_of(items, labels);
  auto [center, size] = points_of(boxes);
  if (const Slot slot = {2, "anchors"}; node.has_input(slot.position)) {
    const Value all =
        node.builder().broadcast(ranked(node, slot, 3).to(DType::kF32), {given.batch(), given.count(), 4});
    const Expr anchors = gathered(node.expr(all), items, 1, 1);
    if (!is_centered) return upright(boxes) + upright(anchors);
    const auto [anchor_center, anchor_size] = points_of(anchors);
    center = center * anchor_size + anchor_center;
    size = size.apply(Fn::kExp) * anchor_size;
  }
  return is_centered ? box_of(center - size * 0.5, center + size * 0.5) : boxes;
}

// Unlike the others, it keeps a score at its threshold, and suppresses an overlap at its threshold.
Results efficient_nms(const Node& node) {
  constexpr int64_t kMostCandidates = 4096;
  Builder& builder = node.builder();
  const Proposals given(node);
  const int64_t rows = positive(node, "max_output_boxes");
  const bool has_logits = node.flag("score_activation");
  const auto overlap = static_cast<float>(node.real("iou_threshold"));
  expect(overlap > 0, "the attribute 'iou_threshold' is ", overlap, ", but must be positive");
  double floor = node.real("score_threshold");
  if (has_logits) floor = floor <= 0 ? kRejected : std::log(floor / (1 - floor));

  const Dim all = given.count() * given.classes();
  const Expr passing = given.scores_where(given.scores >= floor, node.integer("background_class", -1));
  const Best candidates(passing.reshape({given.batch(), all}), min(all, kMostCandidates));
  const Expr classes = size_as(builder, max(given.classes(), 1));
  const Expr labels = candidates.places.apply(Fn::kMod, classes);
  const Expr boxes = decoded_boxes(node, given, candidates.places / classes, labels);

  const Shape one_list = {given.batch(), 1, labels.dim(1)};
  Expr lists = candidates.scores.reshape(one_list);
  if (!node.flag("class_agnostic"))
    lists = where(equals(labels.reshape(one_list), with_trailing_axes(iota(builder, given.classes()), 1)),
                  lists, kRejected);
  const Detections found(candidates.scores, survivors(boxes, lists, std::nextafter(overlap, 0.0F), rows),
                         rows);
  const DType dtype = node.input(0).dtype();
  return Values{
      found.count(), found.column(boxes, 0).to(dtype),
      found.column(has_logits ? candidates.scores.apply(Fn::kSigmoid) : candidates.scores, 0).to(dtype),
      found.column(labels, 0).to(DType::kI32)};
}

struct BatchedNmsOptions {
  int64_t classes;
  int64_t background;
  int64_t per_class;  // candidates; all of them unless it is positive
  int64_t rows;
  double floor;
  double overlap;
  bool clips;
  Expr (*as_compared)(const Expr& boxes);
};

struct BatchedNmsResults {
  Expr count;
  Expr boxes;
  Expr scores;
  Expr labels;
  Expr items;  // among all boxes of the image, by class if each class has its own
};

BatchedNmsResults batched_nms(const Node& node, const Proposals& given, const BatchedNmsOptions& options) {
  Builder& builder = node.builder();
  builder.require(equal(given.classes(), options.classes),
                  "there are scores for {} classes, but the attribute says {}",
                  {given.classes(), options.classes});
  const Dim each = options.per_class > 0 ? min(given.count(), options.per_class) : given.count();
  const Best candidates(
      transposed(given.scores_where(given.scores > options.floor, options.background), {0, 2, 1}), each);
  const Shape by_image = {given.batch(), given.classes() * each};
  const Expr items = candidates.places.reshape(by_image);
  const Expr labels = node.expr(builder.broadcast(with_trailing_axes(iota(builder, given.classes()), 1),
                                                  candidates.places.shape()))
                          .reshape(by_image);
  const Expr boxes = given.boxes_of(items, labels);

  const Dim lists = given.batch() * given.classes();
  const Expr kept = survivors(options.as_compared(boxes).reshape({lists, each, 4}),
                              candidates.scores.reshape({lists, 1, each}), options.overlap, options.rows);
  const Expr scores = candidates.scores.reshape(by_image);
  const Detections found(scores, kept.reshape(by_image), options.rows);
  const Expr own_set = minimum(labels, size_as(builder, given.boxes.dim(2) - 1));
  const DType dtype = node.input(0).dtype();
  return {found.count(), found.column(options.clips ? minimum(maximum(boxes, 0), 1) : boxes, 0).to(dtype),
          found.column(scores, 0).to(dtype), found.column(labels, -1),
          found.column(own_set * size_as(builder, given.count()) + items, -1)};
}

// In Caffe, a box in pixels includes its last row and column.
Expr with_last_pixels(const Expr& boxes) {
  const auto [low, high] = points_of(upright(boxes));
  return box_of(low, high + 1);
}

Expr empty_if_flipped(const Expr& boxes) {
  const auto [low, high] = points_of(boxes);
  return box_of(low, maximum(low, high));
}

// scoreBits only allows a coarser sort.
template <bool kDynamic>
Results tensorrt_batched_nms(const Node& node) {
  const Proposals given(node);
  const Dim sets = node.integer("shareLocation") != 0 ? 1 : given.classes();
  node.builder().require(equal(given.boxes.dim(2), sets),
                         "there are boxes for {} classes, but shareLocation calls for {}",
                         {given.boxes.dim(2), sets});
  const bool counts_pixels = !node.flag("isNormalized", true) && node.flag("caffeSemantics", true);
  const BatchedNmsResults found =
      batched_nms(node, given,
                  {positive(node, "numClasses"), node.integer("backgroundLabelId"), node.integer("topK"),
                   positive(node, "keepTopK"), node.real("scoreThreshold"), node.real("iouThreshold"),
                   node.flag("clipBoxes", true), counts_pixels ? with_last_pixels : upright});
  return Values{kDynamic ? found.count : found.count.reshape({given.batch()}), found.boxes, found.scores,
                found.labels.to(found.scores.dtype())};
}

// is_normalized changes nothing in mmdeploy.
Results mmdeploy_batched_nms(const Node& node) {
  const BatchedNmsResults found =
      batched_nms(node, Proposals(node),
                  {positive(node, "num_classes"), node.integer("background_label_id"), node.integer("topk"),
                   positive(node, "keep_topk"), node.real("score_threshold"), node.real("iou_threshold"),
                   node.flag("clip_boxes", true), empty_if_flipped});
  Values results = {box_of(found.boxes, with_trailing_axes(found.scores, 1)), found.labels.to(DType::kI32)};
  if (node.flag("return_index")) results.push_back(found.items.to(DType::kI32));
  return results;
}

}  // namespace

OperatorTable detection_plugin_operators() {
  constexpr Accepted kBatched = {
      2,
      "backgroundLabelId caffeSemantics clipBoxes iouThreshold isNormalized keepTopK numClasses "
      "plugin_namespace plugin_version scoreBits scoreThreshold shareLocation topK"};
  return {
      {"BatchedNMSDynamic_TRT", tensorrt_batched_nms<true>, kBatched},
      {"BatchedNMS_TRT", tensorrt_batched_nms<false>, kBatched},
      {"EfficientNMS_TRT", efficient_nms,
       Accepted{3,
                "background_class box_coding class_agnostic iou_threshold max_output_boxes plugin_namespace "
                "plugin_version score_activation score_threshold"}},
      {"mmdeploy.TRTBatchedNMS", mmdeploy_batched_nms,
       Accepted{
           2,
           "background_label_id clip_boxes iou_threshold is_normalized keep_topk num_classes return_index "
           "score_threshold topk"}}};
}

}  // namespace dg::onnx
