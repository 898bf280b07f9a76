#include "verify/compare.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace dg {
namespace {

std::string mismatch_text(const Tensor& actual, const Tensor& expected, int64_t offset) {
  Extents index(actual.rank());
  int64_t rest = offset;
  for (int64_t axis = actual.rank(); axis-- > 0; rest /= actual.extent(axis))
    index[axis] = rest % actual.extent(axis);
  const auto element = [&](const Tensor& tensor) {
    return is_float(tensor.dtype()) ? cat(tensor.float_at(offset)) : cat(tensor.int_at(offset));
  };
  return cat(index, " (", element(actual), ", expected ", element(expected), ")");
}

}  // namespace

bool Tolerance::accepts(double actual, double expected) const {
  if (!std::isfinite(actual) || !std::isfinite(expected)) {
    return actual == expected || (std::isnan(actual) && std::isnan(expected));
  }
  return std::fabs(actual - expected) <= atol + (rtol * std::fabs(expected));
}

Difference compare(const Tensor& actual, const Tensor& expected, const Tolerance& tolerance) {
  if (actual.dtype() != expected.dtype() || actual.extents() != expected.extents()) {
    return {.comparable = false, .passed = false};
  }
  Difference found;
  double squares = 0;
  double expected_squares = 0;
  double magnitude = 0;
  for (int64_t i = 0; i < actual.count(); ++i) {
    const double a = actual.float_at(i);
    const double e = expected.float_at(i);
    if (is_float(actual.dtype()) ? !tolerance.accepts(a, e) : actual.int_at(i) != expected.int_at(i)) {
      if (found.off++ == 0) found.first_off = i;
      found.stray += std::isfinite(a) && std::isfinite(e) ? 0 : 1;
    }
    if (!std::isfinite(a) || !std::isfinite(e)) continue;
    const double error = std::fabs(a - e);
    squares += error * error;
    expected_squares += e * e;
    magnitude = std::max({magnitude, std::fabs(a), std::fabs(e)});
    if (error > found.largest) {
      found.largest = error;
      found.largest_at = i;
    }
  }
  if (squares > 0) found.rms = std::sqrt(squares / static_cast<double>(actual.count())) / magnitude;
  if (squares > 0) found.relative = std::sqrt(squares / expected_squares);
  found.passed = found.off == 0 && (!tolerance.rms || found.rms <= *tolerance.rms);
  return found;
}

std::string describe(const Difference& difference, const Tensor& actual, const Tensor& expected) {
  std::string text = cat(actual.dtype(), actual.extents());
  if (!difference.comparable)
    return cat(text, ", but ", expected.dtype(), expected.extents(), " was expected");
  if (actual.count() == 0) return text + ", empty as expected";
  if (difference.off == 0 && difference.largest == 0) return text + ", equal";
  if (difference.off > 0) {
    text += cat(", ", difference.off, " of ", actual.count(), " values are off, the first at ",
                mismatch_text(actual, expected, difference.first_off));
  }
  if (difference.stray > 0) text += cat(", ", difference.stray, " with NaN or infinity on one side only");
  if (difference.largest > 0) {
    text += cat(", largest error ", difference.largest, " at ",
                mismatch_text(actual, expected, difference.largest_at), ", RMS error ", difference.rms);
  }
  return text;
}

Verdict compare_outputs(std::span<const std::string> names, std::span<const Tensor> actual,
                        std::span<const Tensor> expected, const Tolerance& tolerance) {
  if (actual.size() != expected.size()) {
    return {false, {cat("there are ", actual.size(), " outputs, but ", expected.size(), " were expected")}};
  }
  Verdict verdict;
  for (size_t i = 0; i < actual.size(); ++i) {
    const Difference difference = compare(actual[i], expected[i], tolerance);
    verdict.passed &= difference.passed;
    verdict.largest_error = std::max(verdict.largest_error.value_or(0), difference.largest);
    verdict.lines.push_back(cat(difference.passed ? "ok      " : "DIFFERS ", names[i], ": ",
                                describe(difference, actual[i], expected[i])));
  }
  if (verdict.passed &&
      std::ranges::all_of(actual, [](const Tensor& output) { return output.count() == 0; })) {
    verdict.lines.emplace_back("All the outputs are empty, so this proves little.");
  }
  return verdict;
}

}  // namespace dg
