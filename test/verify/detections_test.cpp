#include "verify/detections.hpp"

#include <cmath>
#include <numbers>

#include "base/text.hpp"
#include "onnx/import.hpp"
#include "support/tensors.hpp"
#include "verify/noise_floor.hpp"

namespace dg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// A box of 100 by 10 pixels.
struct Row {
  double left;
  double score;
  int64_t label = 1;
};
using Rows = std::vector<Row>;

Tensors outputs_of(const Rows& rows) {
  std::vector<double> boxes;
  std::vector<double> scores;
  std::vector<int64_t> labels;
  for (const auto& [left, score, label] : rows) {
    boxes.insert(boxes.end(), {left, 0, left + 100, 10});
    scores.push_back(score);
    labels.push_back(label);
  }
  return {f32({std::ssize(rows), 4}, boxes), f32(scores), i64(labels)};
}

const DetectionRule kRule = {.cutoffs = {.scores = {0.05}, .overlaps = {0.5}, .rows = 3}};
const DetectionRule kHalfRule = {.tolerance = Tolerance::half(), .half_share = 0.9};

// "passed" or "failed", and the verdict's text.
std::string text_of(const Verdict& verdict) {
  return cat(verdict.passed ? "passed\n" : "failed\n", join(verdict.lines, "\n"));
}

std::string judge(const Rows& actual, const Rows& expected, const DetectionRule& rule = kRule) {
  return text_of(compare_detections(outputs_of(actual), outputs_of(expected), rule));
}

auto passes_with(const std::string& text) { return AllOf(testing::StartsWith("passed"), HasSubstr(text)); }
auto fails_with(const std::string& text) { return AllOf(testing::StartsWith("failed"), HasSubstr(text)); }

TEST(Detections, OnlyNearEqualScoresMayChangePlaces) {
  EXPECT_THAT(judge({{200, 0.800001}, {0, 0.8}}, {{0, 0.800001}, {200, 0.8}}), passes_with("changed places"));
  EXPECT_THAT(judge({{200, 0.7}, {0, 0.8}}, {{0, 0.8}, {200, 0.7}}),
              fails_with("rows 0 and 1 changed places"));
}

TEST(Detections, ARowMayBeLostOnlyAtTheScoreThreshold) {
  EXPECT_THAT(judge({{0, 0.8}}, {{0, 0.8}, {200, 0.0500001}}), passes_with("ties with the threshold 0.05"));
  EXPECT_THAT(judge({{0, 0.8}}, {{0, 0.8}, {200, 0.0505}}), fails_with("missing row 1"));
  EXPECT_THAT(judge({{0, 0.8}, {200, 0.3}}, {{0, 0.8}}), fails_with("extra row 1"));
}

TEST(Detections, TheLastRowMayDifferOnlyIfTheOutputIsFull) {
  EXPECT_THAT(judge({{0, 0.9}, {200, 0.8}, {400, 0.3}}, {{0, 0.9}, {200, 0.8}, {600, 0.3}}),
              passes_with("is full"));
  EXPECT_THAT(judge({{0, 0.9}, {400, 0.3}}, {{0, 0.9}, {600, 0.3}}), fails_with("no near tie"));
  EXPECT_THAT(judge({{0, 0.9}, {200, 0.8}, {400, 0.2}}, {{0, 0.9}, {200, 0.8}, {600, 0.3}}),
              fails_with("missing row 2"));
}

TEST(Detections, NmsMayTipOnlyAtItsThreshold) {
  const double half_overlap = 100.0 / 3;
  EXPECT_THAT(judge({{0, 0.9}}, {{0, 0.9}, {half_overlap, 0.8}}), passes_with("its IoU of 0.5"));
  EXPECT_THAT(judge({{0, 0.9}}, {{0, 0.9}, {36, 0.8}}), fails_with("missing row 1"));
  EXPECT_THAT(judge({{0, 0.9}}, {{0, 0.9}, {half_overlap, 0.8, 2}}), fails_with("missing row 1"));
}

TEST(Detections, ATieMayChangeWhatIsSuppressedAfterIt) {
  EXPECT_THAT(judge({{0, 0.9}, {50, 0.7}}, {{0, 0.9}, {100.0 / 3, 0.8}}),
              passes_with("missing row 1 suppresses it"));
  EXPECT_THAT(judge({{0, 0.9}}, {{20, 0.9}}), passes_with("its score ties with that of"));
  EXPECT_THAT(judge({{0, 0.89}}, {{20, 0.9}}), fails_with("missing row 0"));
}

TEST(Detections, WrongValuesAreNotTies) {
  EXPECT_THAT(judge({{2, 0.9}}, {{0, 0.9}}), fails_with("no near tie"));
  EXPECT_THAT(judge({{0, 0.9, 2}}, {{0, 0.9}}), fails_with("no near tie"));
  EXPECT_THAT(judge({{0, NAN}}, {{0, 0.9}}), fails_with("no near tie"));
  EXPECT_THAT(judge({{0, 0.9}, {0, 0.9}}, {{0, 0.9}}), fails_with("extra row 1"));
  EXPECT_THAT(judge({{20, 0.9}, {220, 0.8}, {420, 0.7}}, {{0, 0.9}, {200, 0.8}, {400, 0.7}}),
              fails_with("too many"));
}

TEST(Detections, MasksAreComparedWithTheirRows) {
  Tensors actual = outputs_of({{0, 0.9}});
  Tensors expected = actual;
  expected.push_back(f32({1, 1, 2}, {0, 1}));
  actual.push_back(expected.back());
  EXPECT_TRUE(compare_detections(actual, expected, kRule).passed);
  actual.back() = f32({1, 1, 2}, {1, 1});
  const Verdict verdict = compare_detections(actual, expected, kRule);
  EXPECT_FALSE(verdict.passed);
  EXPECT_THAT(verdict.lines.back(), HasSubstr("its mask differs"));
}

TEST(Detections, HalfPrecisionComparesMasksByTheirOverlap) {
  const auto with_mask = [](size_t first, size_t end, double value) {
    std::vector<double> mask(1000);
    for (size_t i = first; i < end; ++i) mask[i] = value;
    Tensors outputs = outputs_of({{0, 0.9}});
    outputs.push_back(f32({1, 1, 1000}, mask));
    return outputs;
  };
  const auto passes = [&](const Tensors& actual) {
    return compare_detections(actual, with_mask(0, 20, 1), kHalfRule).passed;
  };
  EXPECT_TRUE(passes(with_mask(1, 21, 0.97)));
  EXPECT_FALSE(passes(with_mask(5, 25, 1)));
  EXPECT_FALSE(passes(with_mask(0, 20, 0.5)));
  EXPECT_FALSE(passes(with_mask(0, 0, 1)));
  EXPECT_FALSE(passes(with_mask(0, 20, NAN)));
  EXPECT_TRUE(compare_detections(with_mask(0, 0, 1), with_mask(0, 0, 1), kHalfRule).passed);
}

TEST(Detections, HalfPrecisionReportsTheShareMatched) {
  Rows expected;
  Rows actual;
  for (int i = 0; i < 20; ++i) {
    expected.push_back({200.0 * i, 0.9});
    actual.push_back({(200.0 * i) + 3, 0.87});
  }
  actual[0].left += 5;
  EXPECT_THAT(judge(actual, expected, kHalfRule), passes_with("19 match (95%)"));
  actual[1].score = 0.85;
  actual[2].label = 2;
  EXPECT_THAT(judge(actual, expected, kHalfRule), fails_with("17 match (85%)"));
}

TEST(Detections, ReadsPackedAndBatchedOutputs) {
  const Tensors packed = {f32({1, 2, 6}, {0, 0, 9, 9, 0.5, 1, 20, 0, 29, 9, 0.5, 2})};
  const Tensors swapped = {f32({1, 2, 6}, {20, 0, 29, 9, 0.5, 2, 0, 0, 9, 9, 0.5, 1})};
  EXPECT_EQ(compare_detections(swapped, packed, kRule).matched_share, 1);
  const Tensors logits = {seeded(DType::kF32, {1, 1000}, 0)};
  EXPECT_THAT(error_of([&] { compare_detections(logits, logits, kRule); }), HasSubstr("are not detections"));
  EXPECT_FALSE(compare_detections(logits, packed, kRule).passed);
}

// [images, rows, columns], filled up with rows of zeros.
Tensor packed(int64_t rows, int64_t columns, const std::vector<std::vector<double>>& images) {
  std::vector<double> values;
  for (std::vector<double> image : images) {
    image.resize(rows * columns);
    values.insert(values.end(), image.begin(), image.end());
  }
  return f32({std::ssize(images), rows, columns}, values);
}

std::string judge_outputs(const Tensors& actual, const Tensors& expected, const DetectionRule& rule = kRule) {
  return text_of(compare_detections(actual, expected, rule));
}

TEST(Detections, EachImageOfABatchIsJudgedAloneAndWithoutItsPadding) {
  const std::vector<double> one = {0, 0, 9, 9, 0.9, 1};
  const std::vector<double> two = {0, 0, 9, 9, 0.8, 2, 20, 0, 29, 9, 0.0500001, 2};
  const Tensors expected = {packed(50, 6, {one, two})};
  EXPECT_THAT(judge_outputs({packed(50, 6, {one, {0, 0, 9, 9, 0.8, 2}})}, expected),
              passes_with("image 1:\n  1 rows, expected 2"));
  const Verdict swapped = compare_detections(Tensors{packed(50, 6, {two, one})}, expected, kHalfRule);
  EXPECT_FALSE(swapped.passed);
  EXPECT_EQ(swapped.matched_share, 0);
  EXPECT_THAT(judge_outputs({packed(50, 6, {one})}, expected), fails_with("were expected"));
}

TEST(Detections, TheNumberOfImagesIsNoLimitOnRows) {
  const DetectionRule rule = {.cutoffs = {.rows = 2, .rows_per_image = 3}};
  const std::vector<double> two = {0, 0, 9, 9, 0.9, 1, 20, 0, 29, 9, 0.8, 1};
  const std::vector<double> three = {0, 0, 9, 9, 0.9, 1, 20, 0, 29, 9, 0.8, 1, 40, 0, 49, 9, 0.3, 1};
  EXPECT_THAT(judge_outputs({packed(3, 6, {two, two})}, {packed(3, 6, {two, three})}, rule),
              fails_with("missing row 2"));
}

TEST(Detections, ACountSaysWhichRowsOfABatchMatter) {
  const auto outputs = [](int64_t count, double last_score) {
    return Tensors{i64({1, count}), packed(2, 4, {{0, 0, 9, 9}, {0, 0, 9, 9, 20, 0, 29, 9}}),
                   f32({2, 2}, {0.9, 0, 0.8, last_score}), i64({1, 0, 2, 3}).reshaped({2, 2})};
  };
  EXPECT_THAT(judge_outputs(outputs(1, 0.7), outputs(1, 0.2)), passes_with("1 match"));
  EXPECT_THAT(judge_outputs(outputs(2, 0.7), outputs(2, 0.2)), fails_with("extra row 1"));
  EXPECT_THAT(judge_outputs(outputs(1, 0.7), outputs(2, 0.7)), fails_with("missing row 1"));
  EXPECT_THAT(judge_outputs(outputs(3, 0.7), outputs(2, 0.7)), fails_with("extra row 2"));
}

TEST(Detections, SegmentationHasCoefficientsAndPrototypes) {
  const auto outputs = [](double coefficient, double pixel) {
    return Tensors{packed(2, 8, {{0, 0, 9, 9, 0.9, 1, 0.5, coefficient}}),
                   f32({1, 2, 1, 2}, {0, 1, 2, pixel})};
  };
  EXPECT_THAT(judge_outputs(outputs(1, 3), outputs(1, 3)), passes_with("ok      the masks' prototypes"));
  EXPECT_THAT(judge_outputs(outputs(-1, 3), outputs(1, 3)), fails_with("its mask differs"));
  EXPECT_THAT(judge_outputs(outputs(1, 4), outputs(1, 3)), fails_with("DIFFERS the masks' prototypes"));
}

TEST(Detections, KeypointsAreJudgedByTheSizeOfTheirBox) {
  const auto outputs = [](double x, double confidence) {
    return Tensors{packed(2, 12, {{500, 0, 550, 50, 0.9, 0, 510, 10, 1, x, 20, confidence}})};
  };
  EXPECT_THAT(judge_outputs(outputs(520.1, 0.5), outputs(520, 0.5)), passes_with("1 match"));
  EXPECT_THAT(judge_outputs(outputs(521, 0.5), outputs(520, 0.5)), fails_with("its keypoints differ"));
  EXPECT_THAT(judge_outputs(outputs(521, 0.5), outputs(520, 0.5), kHalfRule), passes_with("1 match"));
  EXPECT_THAT(judge_outputs(outputs(525, 0.5), outputs(520, 0.5), kHalfRule), fails_with("keypoints differ"));
  EXPECT_THAT(judge_outputs(outputs(520, 0.7), outputs(520, 0.5), kHalfRule), fails_with("keypoints differ"));
}

TEST(Detections, RotatedBoxesHaveACentreAndAnAngle) {
  const auto square = [](double angle) { return Tensors{packed(2, 7, {{50, 50, 20, 20, 0.9, 1, angle}})}; };
  EXPECT_THAT(judge_outputs(square(0.51), square(0.5), kHalfRule), passes_with("1 match"));
  EXPECT_THAT(judge_outputs(square(0.7), square(0.5), kHalfRule), fails_with("its angle differs"));

  // Upright boxes 60 long, whose centres are 10 apart along them.
  const double turn = std::numbers::pi / 2;
  const double prob_iou = 1 - std::sqrt(1 - std::exp(-10.0 * 10 / (8 * 60.0 * 60 / 12)));
  const Tensors both = {packed(2, 7, {{50, 50, 60, 4, 0.9, 1, turn, 50, 60, 60, 4, 0.8, 1, turn}})};
  const Tensors first = {packed(2, 7, {{50, 50, 60, 4, 0.9, 1, turn}})};
  EXPECT_THAT(judge_outputs(first, both, {.cutoffs = {.scores = {prob_iou + 1e-3}}}),
              passes_with("its IoU of"));
  EXPECT_THAT(judge_outputs(first, both, {.cutoffs = {.scores = {0.7}}}), fails_with("missing row 1"));
}

TEST(Detections, ARawHeadIsRefused) {
  EXPECT_FALSE(are_detections(Tensors{seeded(DType::kF32, {1, 84, 100}, 0)}));
  EXPECT_FALSE(are_detections(Tensors{}));
  EXPECT_TRUE(are_detections(Tensors{packed(0, 7, {{}, {}})}));
}

TEST(Detections, AReferenceThatFailsAgainstItselfLoosensTheMatch) {
  const auto rows = [](double shift, double score) {
    return outputs_of({{shift, score}, {200 + shift, score - 0.1}});
  };
  const auto judge_above = [&](const Tensors& actual, const Tensors& optimized) {
    return text_of(compare_detections(actual, rows(0, 0.9), kRule, {rows(0, 0.9), optimized}));
  };
  EXPECT_THAT(judge_above(rows(1, 0.91), rows(-1, 0.89)), passes_with("as in half precision"));
  EXPECT_THAT(judge_above(rows(1, 0.91), rows(0, 0.9)), fails_with("floor: 100%"));
  EXPECT_THAT(judge_above(rows(30, 0.7), rows(-1, 0.89)), fails_with("as in half precision"));
  EXPECT_THAT(judge_above(rows(1, 0.91), rows(50, 0.5)), fails_with("too few"));
}

TEST(Detections, CutoffsComeFromTheModel) {
  const Cutoffs cutoffs =
      find_cutoffs(onnx::import_model(*onnx::load_model("examples/retinanet_shapes/model.onnx")));
  EXPECT_THAT(cutoffs.scores, ElementsAre(0.05F));
  EXPECT_THAT(cutoffs.overlaps, ElementsAre(0.5));
  EXPECT_EQ(cutoffs.rows, 300);
}

}  // namespace
}  // namespace dg::test
