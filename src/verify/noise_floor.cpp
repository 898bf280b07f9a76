#include "verify/noise_floor.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace dg {
namespace {

// Our error and the reference's are two draws of the same noise.
constexpr double kFloorMargin = 2;
// Beyond these the reference is no longer rounding, and anything would pass.
constexpr double kHighestFloor = 0.25;  // of Difference::relative
constexpr double kLeastShareAtFloor = 0.5;

bool is_rounding(const Difference& floor) {
  return floor.comparable && floor.stray == 0 && floor.relative <= kHighestFloor;
}

bool is_near(const Difference& ours, const Difference& floor) {
  return ours.comparable && ours.stray == 0 && ours.largest > 0 &&
         ours.largest <= kFloorMargin * floor.largest && ours.relative <= kFloorMargin * floor.relative;
}

std::string floor_text(const Difference& floor) {
  if (!floor.comparable) return "gives another shape";
  if (floor.off == 0 && floor.largest == 0) return "gives the same";
  return cat("moves by up to ", floor.largest, ", RMS ", floor.rms);
}

}  // namespace

Verdict compare_outputs(std::span<const std::string> names, std::span<const Tensor> actual,
                        std::span<const Tensor> expected, const Tolerance& tolerance,
                        const NoiseFloor& floor) {
  Verdict strict = compare_outputs(names, actual, expected, tolerance);
  if (actual.size() != expected.size() || floor.plain.size() != actual.size()) return strict;
  Verdict verdict = {.largest_error = strict.largest_error, .floor = 0};
  for (size_t i = 0; i < actual.size(); ++i) {
    const Difference ours = compare(actual[i], expected[i], tolerance);
    const Difference own = compare(floor.again[i], floor.plain[i], tolerance);
    const bool excused =
        !ours.passed && floor.excuses && !own.passed && is_rounding(own) && is_near(ours, own);
    verdict.passed &= ours.passed || excused;
    verdict.floor = std::max(*verdict.floor, own.largest);
    verdict.lines.push_back(excused ? cat("noise   ", names[i], ": ", describe(ours, actual[i], expected[i]))
                                    : strict.lines[i]);
    verdict.lines.push_back(
        cat("        floor: ", floor.who, ' ', floor.how, ' ', floor_text(own),
            ours.passed || is_rounding(own) ? "" : ", which is too much to excuse anything"));
  }
  verdict.lines.insert(verdict.lines.end(), strict.lines.begin() + std::ssize(actual), strict.lines.end());
  return verdict;
}

Verdict compare_detections(std::span<const Tensor> actual, std::span<const Tensor> expected,
                           const DetectionRule& rule, const NoiseFloor& floor) {
  Verdict verdict = compare_detections(actual, expected, rule);
  if (!are_detections(floor.plain)) return verdict;
  const Verdict own = compare_detections(floor.again, floor.plain, rule);
  std::string line = cat("floor: ", std::round(1000 * own.matched_share.value_or(0)) / 10, "% of ", floor.who,
                         "'s rows match its own ", floor.how);
  if (!verdict.passed && !own.passed && floor.excuses) {
    DetectionRule loose = rule;
    loose.tolerance = Tolerance::half();
    loose.half_share = rule.half_share.value_or(DetectionRule::kUsualHalfShare);
    const double lost = 1 - compare_detections(floor.again, floor.plain, loose).matched_share.value_or(0);
    loose.half_share = std::min(*loose.half_share, 1 - (kFloorMargin * lost));
    if (*loose.half_share < kLeastShareAtFloor) {
      line += ", which is too few to excuse anything";
    } else {
      verdict = compare_detections(actual, expected, loose);
      line += cat(", so rows were matched as in half precision, with a least share of ", *loose.half_share);
    }
  }
  verdict.lines.push_back(line);
  verdict.floor_matched_share = own.matched_share.value_or(0);
  return verdict;
}

}  // namespace dg
