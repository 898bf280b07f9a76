#include <algorithm>
#include <cmath>
#include <iomanip>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "verify/cases/cases.hpp"

namespace dg::cases {
namespace {

using Tensors = std::vector<Tensor>;

struct Outcome {
  Tensors results;
  std::string error;
};

Outcome outcome_of(const std::function<Tensors()>& run) {
  try {
    return {.results = run()};
  } catch (const RunError& error) {
    return {.error = error.what()};
  }
}

bool all_identical(const Tensors& a, const Tensors& b) { return std::ranges::equal(a, b, identical); }

// A half result that is inexact at all may round the other way.
double tolerance_for(DType dtype, double f32_tolerance) {
  if (f32_tolerance == 0 || dtype == DType::kF32) return f32_tolerance;
  if (dtype == DType::kF64) return f32_tolerance * 0x1p-26;
  return f32_tolerance + (dtype == DType::kF16 ? 0x1p-10 : 0x1p-7);
}

bool same_element(const Tensor& actual, const Tensor& expected, int64_t offset, double tolerance) {
  if (!is_float(expected.dtype())) return actual.int_at(offset) == expected.int_at(offset);
  const double found = actual.float_at(offset);
  const double wanted = expected.float_at(offset);
  if (!std::isfinite(wanted)) return std::isnan(wanted) ? std::isnan(found) : found == wanted;
  return std::abs(found - wanted) <= tolerance * (1 + std::abs(wanted));
}

std::string element_text(const Tensor& tensor, int64_t offset) {
  return is_float(tensor.dtype()) ? cat(std::setprecision(17), tensor.float_at(offset))
                                  : cat(tensor.int_at(offset));
}

Extents position_of(int64_t offset, const Extents& extents) {
  Extents position = strides_of(extents);
  for (size_t axis = 0; axis < extents.size(); ++axis)
    position[axis] = offset / position[axis] % extents[axis];
  return position;
}

std::string difference(const Tensor& actual, const Tensor& expected, double f32_tolerance) {
  if (actual.dtype() != expected.dtype() || actual.extents() != expected.extents()) {
    return cat("is ", actual.dtype(), actual.extents(), ", not ", expected.dtype(), expected.extents());
  }
  if (identical(actual, expected)) return "";
  const double tolerance = tolerance_for(expected.dtype(), f32_tolerance);
  std::vector<int64_t> wrong;
  for (int64_t offset = 0; offset < expected.count(); ++offset) {
    if (!same_element(actual, expected, offset, tolerance)) wrong.push_back(offset);
  }
  if (wrong.empty()) return "";
  return cat("differs in ", wrong.size(), " of ", expected.dtype(), expected.extents(), ", first at ",
             position_of(wrong[0], expected.extents()), ": ", element_text(actual, wrong[0]), ", not ",
             element_text(expected, wrong[0]));
}

std::string ending(const Outcome& outcome) {
  return outcome.error.empty() ? "no error" : cat('"', outcome.error, '"');
}

std::string difference(const Case& test, const Module& module, const Outcome& actual,
                       const Outcome& expected) {
  if (actual.error != expected.error) return cat("gives ", ending(actual), ", not ", ending(expected));
  if (actual.results.size() != expected.results.size()) {
    return cat("gives ", actual.results.size(), " outputs, not ", expected.results.size());
  }
  for (size_t i = 0; i < expected.results.size(); ++i) {
    const std::string found = difference(actual.results[i], expected.results[i], test.tolerance);
    if (!found.empty()) return cat("output '", module.output_names[i], "' ", found);
  }
  return "";
}

// Runs a case on one context, and keeps the first run's outcome so as to come back to it.
class Checker {
 public:
  Checker(const Case& test, const Executable& executable)
      : test_(test), module_(module_of(test)), context_(executable.make_context()) {}

  std::string check_run(size_t run) {
    const Tensors inputs = inputs_of(test_, run);
    const Outcome expected = outcome_of([&] {
      SizeValues sizes;
      return evaluate(module_, inputs, sizes);
    });
    if (expected.error.empty() == test_.runs[run].fails) {
      return cat("the case is wrong: the reference gives ", ending(expected));
    }
    Tensors given;
    for (const Tensor& input : inputs) given.push_back(input.copy());
    const Outcome actual = outcome_of([&] { return context_->run(given); });
    if (run == 0) first_ = actual;
    if (!all_identical(given, inputs)) return "changes its inputs";
    return difference(test_, module_, actual, expected);
  }

  // With the inputs in the target's own memory this time.
  bool first_run_repeats(const Target& target) {
    Tensors kept;
    for (const Tensor& result : first_.results) kept.push_back(result.copy());
    Tensors inputs = inputs_of(test_, 0);
    for (Tensor& input : inputs) input = target.to_target(input);
    const Outcome again = outcome_of([&] { return context_->run(inputs); });
    return again.error == first_.error && all_identical(again.results, kept);
  }

 private:
  const Case& test_;
  Module module_;
  std::unique_ptr<Context> context_;
  Outcome first_;
};

}  // namespace

std::string find_failure(const Case& test, const Target& target, const Executable& executable) {
  Checker checker(test, executable);
  for (size_t run = 0; run < test.runs.size(); ++run) {
    const std::string failure = checker.check_run(run);
    if (!failure.empty()) return cat("run ", run, ", sizes ", test.runs[run].sizes, ": ", failure);
  }
  if (checker.first_run_repeats(target)) return "";
  return "run 0 gives other bits the second time, or a later run changed its results";
}

}  // namespace dg::cases
