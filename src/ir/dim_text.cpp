#include <ostream>

#include "base/text.hpp"
#include "ir/dim.hpp"

namespace dg {
namespace {

using Kind = Dim::Kind;
using Namer = std::function<std::string(const Dim&)>;

// In parentheses, unless it binds more tightly than * / and %.
std::string factor_text(const Dim& dim, const Namer& name) {
  const bool loose = dim.kind() == Kind::kSum || dim.kind() == Kind::kProduct || dim.kind() == Kind::kDiv ||
                     dim.kind() == Kind::kMod || (dim.is_constant() && dim.constant() < 0);
  return loose ? "(" + to_string(dim, name) + ")" : to_string(dim, name);
}

std::string sum_text(const Dim& sum, const Namer& name) {
  std::string text;
  const auto sign = [&](int64_t number) {
    if (text.empty()) return number < 0 ? "-" : "";
    return number < 0 ? " - " : " + ";
  };
  for (size_t i = 0; i < sum.operands().size(); ++i) {
    const Dim& term = sum.operands()[i];
    const int64_t times = sum.coefficients()[i];
    const bool bare = term.kind() == Kind::kProduct || times == 1;
    text += cat(sign(times), std::abs(times) == 1 ? "" : cat(std::abs(times), "*"),
                bare ? to_string(term, name) : factor_text(term, name));
  }
  return sum.offset() == 0 ? text : cat(text, sign(sum.offset()), std::abs(sum.offset()));
}

}  // namespace

std::string to_string(const Dim& dim, const Namer& name) {
  const auto listed = [&](std::string (*text)(const Dim&, const Namer&), std::string_view separator) {
    std::vector<std::string> parts;
    for (const Dim& operand : dim.operands()) parts.push_back(text(operand, name));
    return join(parts, separator);
  };
  const auto call = [&](std::string_view function) {
    return cat(function, '(', listed(to_string, ", "), ')');
  };
  switch (dim.kind()) {
    case Kind::kConstant:
      return std::to_string(dim.constant());
    case Kind::kSymbol:
      return name ? name(dim) : dim.name();
    case Kind::kSum:
      return sum_text(dim, name);
    case Kind::kProduct:
      return listed(factor_text, "*");
    case Kind::kDiv:
      return listed(factor_text, " / ");
    case Kind::kMod:
      return listed(factor_text, " % ");
    case Kind::kMin:
      return call("min");
    case Kind::kMax:
      return call("max");
    case Kind::kNonNegative:
      return call("nonnegative");
    case Kind::kZero:
      return call("zero");
    default:
      return call("select");
  }
}

std::ostream& operator<<(std::ostream& out, const Dim& dim) { return out << to_string(dim); }

}  // namespace dg
