#include "verify/detections.hpp"

#include <algorithm>
#include <cmath>

#include "base/error.hpp"
#include "verify/detection_rows.hpp"

namespace dg {
namespace {

// Boxes that overlap this much show the same detection.
constexpr double kSameBox = 0.9;
// A mask is pasted into its box rounded to pixels, so it overlaps less than the box does.
constexpr double kSameMask = 0.8;
constexpr size_t kMostRowsShown = 8;

// How near a tie has to be, and how common ties may be before they stop being an explanation.
struct TieLimits {
  double least_score_gap;
  double overlap_gap;
  double share_of_rows;
};
// Exporters keep classes apart in NMS by shifting their boxes by up to 1e5 pixels, which costs IoU three
// digits.
constexpr TieLimits kFullPrecision = {1e-5, 2e-3, 0.1};
constexpr TieLimits kHalfPrecision = {1e-3, 2e-2, 0.4};

double largest_coordinate(const Box& box) {
  double size = 0;
  for (const double corner : box) size = std::isfinite(corner) ? std::max(size, std::fabs(corner)) : size;
  return size;
}

bool all_close(std::span<const double> actual, std::span<const double> expected, const Tolerance& tolerance) {
  return std::ranges::equal(actual, expected, [&](double a, double e) { return tolerance.accepts(a, e); });
}

Tolerance scaled(const Tolerance& tolerance, double size) {
  return {.atol = tolerance.atol + (tolerance.rtol * size), .rtol = 0};
}

// A corner is a centre less half a width, so its error follows the size of the box, not its own.
bool boxes_close(const Box& actual, const Box& expected, const Tolerance& tolerance) {
  return all_close(actual, expected, scaled(tolerance, largest_coordinate(expected)));
}

bool same_keypoints(const Detection& actual, const Detection& expected, const DetectionRule& rule) {
  if (expected.keypoints.empty()) return true;
  const Box& box = *expected.box;
  // The wide tolerance of half precision, applied to a coordinate, could span the whole of a small box.
  const double size = largest_coordinate(rule.half_share ? Box{box[2] - box[0], box[3] - box[1]} : box);
  return all_close(actual.keypoints, expected.keypoints, scaled(rule.tolerance, size)) &&
         all_close(actual.confidences, expected.confidences, rule.tolerance);
}

bool same_angle(const Detection& actual, const Detection& expected, const DetectionRule& rule) {
  return rule.tolerance.accepts(actual.angle.value_or(0), expected.angle.value_or(0));
}

// The IoU of binary masks, extended to any values. NaN if a value is not finite.
double soft_overlap(const Tensor& a, const Tensor& b) {
  double apart = 0;
  double either = 0;
  for (int64_t i = 0; i < a.count(); ++i) {
    const double x = a.float_at(i);
    const double y = b.float_at(i);
    apart += std::fabs(x - y);
    either += std::max(std::fabs(x), std::fabs(y));
  }
  return 1 - (apart / either);
}

bool same_masks(const Detection& actual, const Detection& expected, const DetectionRule& rule) {
  return std::ranges::equal(actual.others, expected.others, [&](const Tensor& a, const Tensor& e) {
    if (rule.half_share && a.count() == e.count() && soft_overlap(a, e) >= kSameMask) return true;
    return compare(a, e, rule.tolerance).passed;
  });
}

bool same_row(const Detection& actual, const Detection& expected, const DetectionRule& rule) {
  if (actual.labels != expected.labels || actual.box.has_value() != expected.box.has_value()) return false;
  if (!same_angle(actual, expected, rule) || !same_keypoints(actual, expected, rule)) return false;
  if (rule.half_share) {
    return std::fabs(actual.score - expected.score) <= rule.tolerance.atol &&
           (!expected.box || overlap(actual, expected) >= kSameBox ||
            boxes_close(*actual.box, *expected.box, {})) &&
           same_masks(actual, expected, rule);
  }
  return rule.tolerance.accepts(actual.score, expected.score) &&
         (!expected.box || boxes_close(*actual.box, *expected.box, rule.tolerance)) &&
         same_masks(actual, expected, rule);
}

// One runtime's rows.
struct Side {
  Side(const char* only, std::vector<Detection> all)
      : only(only), rows(std::move(all)), partners(rows.size()), excuses(rows.size()) {}

  const char* only;  // what a row is called that the other side lacks
  std::vector<Detection> rows;
  std::vector<std::optional<size_t>> partners;
  std::vector<std::string> excuses;  // for rows without a partner
};

class Matching {
 public:
  Matching(std::vector<Detection> actual, std::vector<Detection> expected, const DetectionRule& rule)
      : rule_(rule),
        limits_(rule.half_share ? kHalfPrecision : kFullPrecision),
        actual_("extra", std::move(actual)),
        expected_("missing", std::move(expected)) {
    for (size_t row = 0; row < expected_.rows.size(); ++row) find_partner(row);
    // The matched rows show how far these two runtimes' scores drift apart.
    score_gap_ = std::max(4 * largest_score_error_, limits_.least_score_gap);
    for (bool more = true; more;) {
      more = excuse_rows(actual_, expected_);
      more |= excuse_rows(expected_, actual_);
    }
  }

  Verdict verdict() const {
    const size_t most = std::max(actual_.rows.size(), expected_.rows.size());
    Verdict verdict = {.matched_share =
                           most == 0 ? 1 : static_cast<double>(matched_) / static_cast<double>(most)};
    verdict.lines.push_back(cat(actual_.rows.size(), " rows, expected ", expected_.rows.size(), "; ",
                                matched_, " match (", std::round(1000 * *verdict.matched_share) / 10,
                                "%), with a largest score error of ", largest_score_error_));
    if (most == 0) verdict.lines.emplace_back("There are no detections, so this proves little.");
    judge_lone_rows(verdict);
    if (!rule_.half_share) judge_order(verdict);
    return verdict;
  }

 private:
  // Among equally good rows the first is taken, which keeps exact ties in order.
  void find_partner(size_t row) {
    const Detection& expected = expected_.rows[row];
    std::optional<size_t> best;
    double best_distance = 0;
    for (size_t i = 0; i < actual_.rows.size(); ++i) {
      if (actual_.partners[i] || !same_row(actual_.rows[i], expected, rule_)) continue;
      const double distance =
          std::fabs(actual_.rows[i].score - expected.score) - overlap(actual_.rows[i], expected);
      if (!best || distance < best_distance) std::tie(best, best_distance) = std::pair(i, distance);
    }
    if (!best) return;
    expected_.partners[row] = best;
    actual_.partners[*best] = row;
    largest_score_error_ =
        std::max(largest_score_error_, std::fabs(actual_.rows[*best].score - expected.score));
    ++matched_;
  }

  bool excuse_rows(Side& side, const Side& other) const {
    bool found = false;
    for (size_t i = 0; i < side.rows.size(); ++i) {
      if (side.partners[i] || !side.excuses[i].empty() || twin_of(side.rows[i], other)) continue;
      side.excuses[i] = score_excuse(side.rows[i], other);
      if (side.excuses[i].empty()) side.excuses[i] = overlap_excuse(side.rows[i], other);
      found |= !side.excuses[i].empty();
    }
    return found;
  }

  // The other side has this detection too, but with other values: no tie explains that.
  static const Detection* twin_of(const Detection& row, const Side& other) {
    for (size_t i = 0; i < other.rows.size(); ++i) {
      if (!other.partners[i] && other.rows[i].labels == row.labels &&
          overlap(row, other.rows[i]) >= kSameBox) {
        return &other.rows[i];
      }
    }
    return nullptr;
  }

  const char* complaint(const Detection& row, const Side& other) const {
    const Detection* twin = twin_of(row, other);
    if (twin && !same_masks(row, *twin, rule_)) return "its mask differs";
    if (twin && !same_keypoints(row, *twin, rule_)) return "its keypoints differ";
    if (twin && !same_angle(row, *twin, rule_)) return "its angle differs";
    return "no near tie explains it";
  }

  std::string score_excuse(const Detection& row, const Side& other) const {
    for (const double threshold : rule_.cutoffs.scores) {
      if (std::fabs(row.score - threshold) <= score_gap_)
        return cat("its score ties with the threshold ", threshold);
    }
    if (other.rows.empty() || std::ssize(other.rows) < rule_.cutoffs.rows) return "";
    const double last = std::ranges::min(other.rows, {}, &Detection::score).score;
    if (!(row.score <= last + score_gap_)) return "";
    return cat("the other side is full with ", other.rows.size(), " rows, down to a score of ", last);
  }

  // Why NMS may have suppressed the row on the other side alone.
  std::string overlap_excuse(const Detection& row, const Side& other) const {
    for (size_t i = 0; i < other.rows.size(); ++i) {
      const Detection& rival = other.rows[i];
      if (rival.labels != row.labels || !(rival.score >= row.score - score_gap_)) continue;
      const double iou = overlap(row, rival);
      // ONNX has no NMS for rotated boxes, so their threshold is in a plain comparison.
      for (const double threshold : row.angle ? rule_.cutoffs.scores : rule_.cutoffs.overlaps) {
        if (iou > 0 && std::fabs(iou - threshold) <= limits_.overlap_gap) {
          return cat("its IoU of ", iou, " with the other side's row ", i, " ties with the threshold ",
                     threshold);
        }
        if (iou <= threshold || other.partners[i]) continue;
        if (rival.score <= row.score + score_gap_) {
          return cat("its score ties with that of ", other.only, " row ", i, ", which it overlaps");
        }
        if (!other.excuses[i].empty()) return cat(other.only, " row ", i, " suppresses it");
      }
    }
    return "";
  }

  void judge_lone_rows(Verdict& verdict) const {
    std::vector<std::string> unexplained;
    std::vector<std::string> explained;
    for (const Side* side : {&expected_, &actual_}) {
      for (size_t i = 0; i < side->rows.size(); ++i) {
        if (side->partners[i]) continue;
        const std::string row = cat(side->only, " row ", i, " (", to_string(side->rows[i]), ")");
        const std::string& excuse = side->excuses[i];
        const Side& other = side == &actual_ ? expected_ : actual_;
        if (excuse.empty()) unexplained.push_back("DIFFERS " + row + ": " + complaint(side->rows[i], other));
        if (!excuse.empty()) explained.push_back("tie     " + row + ": " + excuse);
      }
    }
    for (const std::vector<std::string>* lines : {&unexplained, &explained}) {
      std::copy_n(lines->begin(), std::min(lines->size(), kMostRowsShown), std::back_inserter(verdict.lines));
      if (lines->size() > kMostRowsShown)
        verdict.lines.push_back(cat("        and ", lines->size() - kMostRowsShown, " more"));
    }
    const auto rows = static_cast<double>(actual_.rows.size() + expected_.rows.size());
    verdict.passed = static_cast<double>(unexplained.size()) <= (1 - rule_.half_share.value_or(1)) * rows;
    if (static_cast<double>(explained.size()) > std::max(4.0, limits_.share_of_rows * rows)) {
      verdict.passed = false;
      verdict.lines.push_back(cat("DIFFERS ", explained.size(), " rows are too many to put down to ties"));
    }
  }

  void judge_order(Verdict& verdict) const {
    const auto& partners = expected_.partners;
    size_t swaps = 0;
    for (size_t late = 0; late < partners.size(); ++late) {
      for (size_t early = 0; early < late && partners[late]; ++early) {
        if (!partners[early] || *partners[early] < *partners[late]) continue;
        const double gap = std::fabs(expected_.rows[early].score - expected_.rows[late].score);
        ++swaps;
        if (gap <= score_gap_) continue;
        verdict.passed = false;
        verdict.lines.push_back(cat("DIFFERS rows ", early, " and ", late,
                                    " changed places, though their scores are ", gap, " apart"));
        return;
      }
    }
    if (swaps > 0) {
      verdict.lines.push_back(
          cat("tie     ", swaps, " pairs of rows changed places, with scores within ", score_gap_));
    }
  }

  const DetectionRule& rule_;
  TieLimits limits_;
  Side actual_;
  Side expected_;
  size_t matched_ = 0;
  double largest_score_error_ = 0;
  double score_gap_ = 0;
};

std::string types_text(std::span<const Tensor> tensors) {
  std::vector<std::string> types;
  for (const Tensor& tensor : tensors) types.push_back(cat(tensor.dtype(), tensor.extents()));
  return join(types);
}

}  // namespace

bool are_detections(std::span<const Tensor> outputs) { return DetectionLayout::of(outputs).has_value(); }

Verdict compare_detections(std::span<const Tensor> actual, std::span<const Tensor> expected,
                           const DetectionRule& rule) {
  const std::optional<DetectionLayout> layout = DetectionLayout::of(expected);
  if (!layout) {
    throw InputError() << "the outputs (" << types_text(expected)
                       << ") are not detections: each needs a row for "
                       << "every detection, and one of them the scores";
  }
  if (!layout->fits(actual))
    return {false, {cat("DIFFERS ", types_text(actual), ", but ", types_text(expected), " were expected")}};

  DetectionRule for_image = rule;
  if (layout->is_batched()) for_image.cutoffs.rows = rule.cutoffs.rows_per_image;
  std::vector<std::vector<Detection>> ours = layout->read(actual);
  std::vector<std::vector<Detection>> theirs = layout->read(expected);
  Verdict verdict = {.matched_share = 1};
  const auto add = [&](const Verdict& part, const std::string& indent) {
    verdict.passed &= part.passed;
    verdict.matched_share = std::min(*verdict.matched_share, part.matched_share.value_or(1));
    for (const std::string& line : part.lines) verdict.lines.push_back(indent + line);
  };
  if (ours.empty()) verdict.lines.emplace_back("There are no images, so this proves little.");
  for (size_t image = 0; image < ours.size(); ++image) {
    if (ours.size() > 1) verdict.lines.push_back(cat("image ", image, ':'));
    add(Matching(std::move(ours[image]), std::move(theirs[image]), for_image).verdict(),
        ours.size() > 1 ? "  " : "");
  }
  if (const std::optional<size_t> at = layout->prototypes()) {
    const std::vector<std::string> name = {"the masks' prototypes"};
    add(compare_outputs(name, actual.subspan(*at, 1), expected.subspan(*at, 1), rule.tolerance), "");
  }
  return verdict;
}

}  // namespace dg
