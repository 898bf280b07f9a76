#include "support/tensors.hpp"

#include <cmath>
#include <random>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"

namespace dg {

void PrintTo(const Tensor& tensor, std::ostream* out) { *out << to_string(tensor); }

}  // namespace dg

namespace dg::test {
namespace {

bool same_element(const Tensor& actual, const Tensor& expected, int64_t offset, double tolerance) {
  if (!is_float(actual.dtype())) return actual.int_at(offset) == expected.int_at(offset);
  const double a = actual.float_at(offset);
  const double b = expected.float_at(offset);
  if (a == b || (std::isnan(a) && std::isnan(b))) return true;
  return std::isfinite(b) && std::abs(a - b) <= tolerance * (1 + std::abs(b));
}

}  // namespace

Tensor f32(const std::vector<double>& values) { return f32({std::ssize(values)}, values); }
Tensor f32(const Extents& extents, const std::vector<double>& values) {
  return Tensor::from_floats(DType::kF32, extents, values);
}
Tensor i64(const std::vector<int64_t>& values) { return i64({std::ssize(values)}, values); }
Tensor i64(const Extents& extents, const std::vector<int64_t>& values) {
  return Tensor::from_ints(DType::kI64, extents, values);
}
Tensor bools(const std::vector<int64_t>& values) { return i64(values).converted(DType::kBool); }

Tensor seeded(DType dtype, const Extents& extents, uint64_t seed, double low, double high) {
  std::mt19937_64 random(seed);
  Tensor tensor(dtype, extents);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double value = low + ((high - low) * std::ldexp(static_cast<double>(random() >> 11), -53));
    if (dtype == DType::kBool) {
      tensor.set_int(i, value > 0 ? 1 : 0);
    } else {
      tensor.set_float(i, is_float(dtype) ? value : std::floor(value));
    }
  }
  return tensor;
}

testing::AssertionResult same_tensors(const Tensors& actual, const Tensors& expected, double tolerance) {
  if (actual.size() != expected.size()) {
    return testing::AssertionFailure() << actual.size() << " tensors, not " << expected.size();
  }
  for (size_t i = 0; i < actual.size(); ++i) {
    const Tensor& a = actual[i];
    const Tensor& b = expected[i];
    const auto both = [&] { return cat("tensor ", i, " is ", to_string(a), ", not ", to_string(b)); };
    if (a.dtype() != b.dtype() || a.extents() != b.extents()) return testing::AssertionFailure() << both();
    if (identical(a, b)) continue;
    for (int64_t at = 0; at < a.count(); ++at) {
      if (same_element(a, b, at, tolerance)) continue;
      return testing::AssertionFailure()
             << both() << "; at " << at << ": " << a.float_at(at) << ", not " << b.float_at(at);
    }
  }
  return testing::AssertionSuccess();
}

Tensors run(const Module& module, const Tensors& inputs) {
  verify(module);
  SizeValues sizes;
  return evaluate(module, inputs, sizes);
}

Tensors run(const std::string& text, const Tensors& inputs) { return run(parse_module(text), inputs); }

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "no error";
}

}  // namespace dg::test
