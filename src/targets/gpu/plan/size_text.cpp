#include "targets/gpu/plan/size_text.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_set>

#include "base/text.hpp"

namespace dg::gpu {
namespace {

using Kind = Dim::Kind;

constexpr int64_t kMostNarrow = int64_t{1} << 30;

bool is_narrow(const Dim& dim) { return dim.interval().within({-kMostNarrow, kMostNarrow}); }

double magnitude(const Dim& dim) {
  return std::max(std::abs(static_cast<double>(dim.interval().min)),
                  std::abs(static_cast<double>(dim.interval().max)));
}

// No partial result of the outermost operation is further from 0.
double partial_magnitude(const Dim& dim) {
  if (dim.kind() != Kind::kSum) return magnitude(dim);
  double partial = std::abs(static_cast<double>(dim.offset()));
  for (size_t i = 0; i < dim.coefficients().size(); ++i) {
    partial += std::abs(static_cast<double>(dim.coefficients()[i])) * magnitude(dim.operands()[i]);
  }
  return partial;
}

// Whether 32 bits also hold every operand and every partial result.
bool computes_narrow(const Dim& dim) {
  return is_narrow(dim) && std::ranges::all_of(dim.operands(), is_narrow) &&
         partial_magnitude(dim) < 2.0 * kMostNarrow;
}

// Sizes are computed before the checks on them. One that has overflowed may lie outside its interval, and so
// may all that is computed from it.
bool may_overflow(const Dim& dim, std::unordered_set<Dim>& seen) {
  constexpr double kNearLimit = 0x1.fp62;
  if (dim.operands().empty() || !seen.insert(dim).second) return false;
  const bool grows = dim.kind() == Kind::kSum || dim.kind() == Kind::kProduct || dim.kind() == Kind::kDiv;
  return (grows && partial_magnitude(dim) >= kNearLimit) ||
         std::ranges::any_of(dim.operands(), [&](const Dim& operand) { return may_overflow(operand, seen); });
}

bool may_overflow(const Dim& dim) {
  std::unordered_set<Dim> seen;
  return may_overflow(dim, seen);
}

// `x` holds the texts of the operands, which have 32 bits if `narrow`, else 64.
std::string apply_operation(const Dim& dim, std::vector<std::string> x, bool narrow) {
  const std::string type = narrow ? "i32" : "i64";
  const std::string plain = narrow ? "u32" : "u64";
  const std::span<const Dim> operands = dim.operands();
  const auto nested = [&](std::string_view function) {
    std::string text = x[0];
    for (size_t i = 1; i < x.size(); ++i) text = cat(function, type, ">(", text, ", ", x[i], ')');
    return text;
  };
  const auto divided = [&](char sign, std::string_view function) {
    if (operands[0].interval().min < 0 || operands[1].interval().min < 0) return nested(function);
    // Unsigned division is the cheaper one.
    const std::string result = cat(plain, '(', x[0], ") ", sign, ' ', plain, '(', x[1], ')');
    const bool never_zero = operands[1].interval().min > 0 && !may_overflow(operands[1]);
    return never_zero ? result : cat(x[1], " == 0 ? 0 : ", result);
  };
  // Unsigned arithmetic wraps around. Where nothing can overflow, signed arithmetic tells the compiler so.
  const bool wraps = (dim.kind() == Kind::kSum || dim.kind() == Kind::kProduct) && may_overflow(dim);
  if (wraps) {
    for (std::string& operand : x) operand = cat(plain, '(', operand, ')');
  }
  const auto joined_by = [&](const char* sign) {
    return wraps ? cat(type, '(', join(x, sign), ')') : join(x, sign);
  };
  switch (dim.kind()) {
    case Kind::kSum:
      for (size_t i = 0; i < x.size(); ++i) {
        if (dim.coefficients()[i] != 1) x[i] += " * " + integer_literal(dim.coefficients()[i]);
      }
      if (dim.offset() != 0) x.push_back(integer_literal(dim.offset()));
      return joined_by(" + ");
    case Kind::kProduct:
      return joined_by(" * ");
    case Kind::kDiv:
      return divided('/', "divide_down<");
    case Kind::kMod:
      return divided('%', "modulo<");
    case Kind::kMin:
      return nested("integer_extreme<false, ");
    case Kind::kMax:
      return nested("integer_extreme<true, ");
    case Kind::kNonNegative:
      return cat("!integer_less<", type, ">(", x[0], ", 0)");
    case Kind::kZero:
      return x[0] + " == 0";
    default:
      return cat(x[0], " ? ", x[1], " : ", x[2]);
  }
}

}  // namespace

std::string index_type(const Dim& dim) { return is_narrow(dim) ? "i32" : "i64"; }

std::string integer_literal(int64_t value) {
  if (value == -kUnbounded - 1) return cat("(", -kUnbounded, "LL - 1)");
  return cat(value, is_narrow(value) ? "" : "LL");
}

std::string operation_text(const Dim& dim, const std::function<std::string(const Dim&)>& operand_text) {
  const bool narrow = computes_narrow(dim);
  std::vector<std::string> x;
  for (const Dim& operand : dim.operands()) {
    x.push_back(!narrow && is_narrow(operand) ? cat("i64(", operand_text(operand), ")")
                                              : operand_text(operand));
  }
  const std::string text = apply_operation(dim, std::move(x), narrow);
  return !narrow && is_narrow(dim) ? cat("narrowed(", text, ')') : text;
}

}  // namespace dg::gpu
