#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/dim_node.hpp"

// Sums and products, kept multiplied out so that equal polynomials have one form.
namespace dg {
namespace {

// A larger product stays a product of sums.
constexpr size_t kMostExpandedTerms = 256;
constexpr size_t kMostFactors = 256;

// The lowest int64 counts as an overflow here, so that every result can be negated.
int64_t add_product(int64_t sum, int64_t a, int64_t b) {
  const __int128 result = sum + (__int128{a} * b);
  if (result > kUnbounded || result < -kUnbounded) throw SizeOverflow() << "a size overflows 64 bits";
  return static_cast<int64_t>(result);
}

Dim product_of_terms(const Dim& a, const Dim& b) {
  std::vector<Dim> factors = factors_of(a);
  for (const Dim& factor : factors_of(b)) factors.push_back(factor);
  // Repeated squaring would double them without end, and so many overflow unless nearly all are 0 or 1.
  if (factors.size() > kMostFactors) throw SizeOverflow() << "a size overflows 64 bits";
  std::sort(factors.begin(), factors.end(), DimOrder());
  return DimNode::make(Dim::Kind::kProduct, std::move(factors));
}

// d * (x / d) + x % d is x, which undoes taking an offset apart into coordinates.
bool rejoin_division(Polynomial& sum) {
  for (const auto& [term, times] : sum.terms) {
    if (term.kind() != Dim::Kind::kMod || !term.operands()[1].is_constant()) continue;
    const Dim whole = term.operands()[0];
    const int64_t divisor = term.operands()[1].constant();
    const auto quotient = sum.terms.find(floor_div(whole, divisor));
    if (quotient == sum.terms.end() || __int128{times} * divisor != quotient->second) continue;
    const int64_t count = times;
    sum.terms.erase(Dim(term));
    sum.terms.erase(quotient);
    sum.add(whole, count);
    return true;
  }
  return false;
}

Dim rejoined(Polynomial sum) {
  while (rejoin_division(sum)) {
  }
  return sum.to_dim();
}

Dim combination(const Dim& a, int64_t times, const Dim& b) {
  if (b == 0) return a;
  if (a.is_constant() && b.is_constant()) return add_product(a.constant(), times, b.constant());
  Polynomial sum(a);
  sum.add(b, times);
  return rejoined(std::move(sum));
}

}  // namespace

std::vector<Dim> factors_of(const Dim& term) {
  if (term.kind() != Dim::Kind::kProduct) return {term};
  return {term.operands().begin(), term.operands().end()};
}

void Polynomial::add(const Dim& dim, int64_t times) {
  const auto add_term = [&](const Dim& term, int64_t coefficient) {
    int64_t& total = terms[term];
    total = add_product(total, coefficient, times);
    if (total == 0) terms.erase(term);
  };
  offset = add_product(offset, dim.offset(), times);
  if (dim.kind() == Dim::Kind::kSum) {
    for (size_t i = 0; i < dim.operands().size(); ++i) add_term(dim.operands()[i], dim.coefficients()[i]);
  } else if (!dim.is_constant()) {
    add_term(dim, 1);
  }
}

Dim Polynomial::to_dim() const {
  if (terms.empty()) return offset;
  if (terms.size() == 1 && terms.begin()->second == 1 && offset == 0) return terms.begin()->first;
  std::vector<Dim> operands;
  std::vector<int64_t> coefficients;
  for (const auto& [term, times] : terms) {
    operands.push_back(term);
    coefficients.push_back(times);
  }
  return DimNode::make(Dim::Kind::kSum, std::move(operands), std::move(coefficients), offset);
}

int64_t Polynomial::common_factor() const {
  int64_t factor = 0;
  for (const auto& [term, times] : terms) factor = std::gcd(factor, times);
  return factor;
}

Dim operator+(const Dim& a, const Dim& b) { return a == 0 ? b : combination(a, 1, b); }

Dim operator-(const Dim& a, const Dim& b) { return combination(a, -1, b); }

Dim operator-(const Dim& a) { return combination(0, -1, a); }

Dim total_of(std::span<const Dim> terms) {
  if (terms.size() == 1) return terms[0];
  Polynomial sum;
  for (const Dim& term : terms) sum.add(term, 1);
  return rejoined(std::move(sum));
}

Dim operator*(const Dim& a, const Dim& b) {
  if (a == 1) return b;
  if (b == 1) return a;
  if (a.is_constant()) return combination(0, a.constant(), b);
  if (b.is_constant()) return combination(0, b.constant(), a);
  const Polynomial x(a);
  const Polynomial y(b);
  if (x.terms.size() * y.terms.size() > kMostExpandedTerms) return product_of_terms(a, b);
  Polynomial product;
  product.add(a, y.offset);
  for (const auto& [right, right_times] : y.terms) {
    product.add(right, add_product(0, x.offset, right_times));
    for (const auto& [left, left_times] : x.terms) {
      product.add(product_of_terms(left, right), add_product(0, left_times, right_times));
    }
  }
  return product.to_dim();
}

}  // namespace dg
