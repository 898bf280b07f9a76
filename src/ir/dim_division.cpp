#include <algorithm>
#include <numeric>
#include <set>

#include "ir/dim_node.hpp"

namespace dg {
namespace {

// A dividend as quotient * divisor + rest.
struct Split {
  Dim quotient;
  Dim rest;
};

Split split_by_constant(const Dim& dividend, int64_t divisor) {
  const Polynomial whole(dividend);
  Polynomial quotient;
  Polynomial rest;
  quotient.offset = divide_down(whole.offset, divisor);
  rest.offset = modulo(whole.offset, divisor);
  for (const auto& [term, times] : whole.terms) {
    if (times % divisor == 0) {
      quotient.add(term, times / divisor);
    } else {
      rest.add(term, times);
    }
  }
  return {quotient.to_dim(), rest.to_dim()};
}

// The product of the factors of `term` that `by` leaves over, if it has all of them.
std::optional<Dim> divide_term(const Dim& term, const Dim& by) {
  std::vector<Dim> factors = factors_of(term);
  for (const Dim& factor : factors_of(by)) {
    const auto found = std::ranges::find(factors, factor);
    if (found == factors.end()) return std::nullopt;
    factors.erase(found);
  }
  return std::accumulate(factors.begin(), factors.end(), Dim(1), std::multiplies());
}

// Long division by the divisor's term of the most factors.
Split split_by_expression(const Dim& dividend, const Dim& divisor) {
  constexpr int kMostSteps = 32;
  const Polynomial by(divisor);
  const auto& [lead, lead_times] =
      *std::ranges::max_element(by.terms, {}, [](const auto& term) { return factors_of(term.first).size(); });
  Split split{0, dividend};
  for (int step = 0; step < kMostSteps; ++step) {
    std::optional<Dim> part;
    for (const auto& [term, times] : Polynomial(split.rest).terms) {
      if (times % lead_times != 0) continue;
      if (const auto left = divide_term(term, lead)) part = *left * (times / lead_times);
    }
    if (!part) break;
    split = {split.quotient + *part, split.rest - *part * divisor};
  }
  return split;
}

// The dividend as factor * quotient + rest, for the largest factor of the divisor with 0 <= rest < factor.
// Such a rest cannot carry into the division: (4t + 1) / 64 is t / 16.
std::optional<std::pair<int64_t, Split>> split_off_low_part(const Dim& dividend, int64_t divisor) {
  std::set<int64_t, std::greater<>> factors;
  int64_t common = divisor;
  for (const int64_t times : dividend.coefficients()) {
    factors.insert(std::gcd(times, divisor));
    common = std::gcd(common, times);
  }
  factors.insert(common);
  for (const int64_t factor : factors) {
    if (factor == 1 || factor == divisor) continue;
    const Split split = split_by_constant(dividend, factor);
    if (split.rest.interval().within({0, factor - 1})) return std::pair(factor, split);
  }
  return std::nullopt;
}

bool has_constant_divisor(const Dim& dim, Dim::Kind kind) {
  return dim.kind() == kind && dim.operands()[1].is_constant();
}

Dim divide_by_constant(const Dim& dividend, int64_t divisor) {
  const auto [quotient, rest] = split_by_constant(dividend, divisor);
  if (rest.is_constant()) return quotient;
  if (const auto low = split_off_low_part(rest, divisor)) {
    return quotient + floor_div(low->second.quotient, divisor / low->first);
  }
  const Dim inner = rest - rest.offset();
  if (has_constant_divisor(inner, Dim::Kind::kDiv)) {
    const int64_t first = inner.operands()[1].constant();
    if (first <= kUnbounded / 4 / divisor) {
      return quotient + floor_div(inner.operands()[0] + rest.offset() * first, first * divisor);
    }
  }
  return quotient + DimNode::make(Dim::Kind::kDiv, {rest, divisor});
}

Dim modulo_by_constant(const Dim& dividend, int64_t divisor) {
  const Dim rest = split_by_constant(dividend, divisor).rest;
  const int64_t first_multiple = divide_down(rest.interval().min, divisor);
  if (first_multiple == divide_down(rest.interval().max, divisor))
    return rest - Dim(first_multiple) * divisor;
  if (const auto low = split_off_low_part(rest, divisor)) {
    return floor_mod(low->second.quotient, divisor / low->first) * low->first + low->second.rest;
  }
  if (has_constant_divisor(rest, Dim::Kind::kMod) && rest.operands()[1].constant() % divisor == 0) {
    return floor_mod(rest.operands()[0], divisor);
  }
  return DimNode::make(Dim::Kind::kMod, {rest, divisor});
}

// The quotient and remainder themselves, if they can be had without dividing at run time.
std::optional<Split> divide_exactly(const Dim& dividend, const Dim& divisor) {
  Split split = split_by_expression(dividend, divisor);
  if (split.rest == 0 || (proves_at_most(0, split.rest) && proves_at_most(split.rest + 1, divisor)))
    return split;
  return std::nullopt;
}

}  // namespace

Dim floor_div(const Dim& a, const Dim& b) {
  if (b == 1) return a;
  if (b == 0) return 0;
  if (b.is_constant()) {
    if (a.is_constant()) return divide_down(a.constant(), b.constant());
    return b.constant() < 0 ? floor_div(-a, -b) : divide_by_constant(a, b.constant());
  }
  const std::optional<Split> exact = divide_exactly(a, b);
  return exact ? exact->quotient : DimNode::make(Dim::Kind::kDiv, {a, b});
}

Dim ceil_div(const Dim& a, const Dim& b) {
  return b.is_constant() && b.constant() > 0 && !a.is_constant() ? floor_div(a + (b - 1), b)
                                                                 : -floor_div(-a, b);
}

Dim floor_mod(const Dim& a, const Dim& b) {
  if (b == 1 || b == 0) return 0;
  if (b.is_constant()) {
    if (a.is_constant()) return modulo(a.constant(), b.constant());
    return b.constant() < 0 ? -floor_mod(-a, -b) : modulo_by_constant(a, b.constant());
  }
  const std::optional<Split> exact = divide_exactly(a, b);
  return exact ? exact->rest : DimNode::make(Dim::Kind::kMod, {a, b});
}

}  // namespace dg
