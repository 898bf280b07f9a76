#include <algorithm>

#include "ir/dim_node.hpp"
#include "ir/dim_values.hpp"

// min, max, comparisons and select.
namespace dg {
namespace {

using Kind = Dim::Kind;

// What a minimum or a maximum chooses among. A small offset moves inside, so that a chain of crops or windows
// has max(n - 2, 0) for a size, and not max(max(n - 1, 0) - 1, 0).
std::vector<Dim> rivals_in(Kind kind, const Dim& dim) {
  if (dim.kind() == kind) return {dim.operands().begin(), dim.operands().end()};
  if (dim.kind() != Kind::kSum || dim.operands().size() != 1 || dim.coefficients()[0] != 1) return {dim};
  const std::span<const Dim> inner = dim.operands()[0].operands();
  const auto is_moderate = [](const Dim& x) {
    return x.interval().within({-kUnbounded / 4, kUnbounded / 4});
  };
  if (dim.operands()[0].kind() != kind || !is_moderate(dim.offset()) ||
      !std::ranges::all_of(inner, is_moderate))
    return {dim};
  std::vector<Dim> rivals;
  for (const Dim& rival : inner) rivals.push_back(rival + dim.offset());
  return rivals;
}

Dim extreme(Kind kind, const Dim& a, const Dim& b) {
  const auto beats = [kind](const Dim& x, const Dim& y) {
    return kind == Kind::kMin ? proves_at_most(x, y) : proves_at_most(y, x);
  };
  if (beats(a, b)) return a;
  if (beats(b, a)) return b;
  std::vector<Dim> kept = rivals_in(kind, a);
  std::vector<Dim> added = rivals_in(kind, b);
  if (kept.size() + added.size() > 2) {
    const auto drop_beaten = [&](std::vector<Dim>& losers, const std::vector<Dim>& rivals) {
      std::erase_if(losers, [&](const Dim& loser) {
        return std::ranges::any_of(rivals, [&](const Dim& rival) { return beats(rival, loser); });
      });
    };
    drop_beaten(added, kept);
    drop_beaten(kept, added);
  }
  kept.insert(kept.end(), added.begin(), added.end());
  std::sort(kept.begin(), kept.end(), DimOrder());
  return kept.size() == 1 ? kept[0] : DimNode::make(kind, std::move(kept));
}

// Without the operands that cannot make a product, or a minimum of counts, zero.
Dim without_nonzero_operands(const Dim& dim) {
  const bool is_product = dim.kind() == Kind::kProduct;
  if (!is_product && (dim.kind() != Kind::kMin || dim.interval().min < 0)) return dim;
  std::optional<Dim> kept;
  for (const Dim& operand : dim.operands()) {
    if (operand.interval().min > 0) continue;
    kept = !kept ? operand : (is_product ? *kept * operand : min(*kept, operand));
  }
  return kept.value_or(dim);
}

// How many selects one test may look into. Nested ones have exponentially many branches.
constexpr int kMostOpenedSelects = 16;

// A test of select(c, a, b) + k, where it is decided for one of the two.
std::optional<Dim> test_each_branch(const Dim& dim, Dim (*test)(const Dim&, int&), int& opened) {
  const Polynomial sum(dim);
  if (sum.terms.size() != 1 || sum.terms.begin()->first.kind() != Kind::kSelect) return std::nullopt;
  if (++opened > kMostOpenedSelects) return std::nullopt;
  const auto& [choice, times] = *sum.terms.begin();
  const Dim then = test(choice.operands()[1] * times + sum.offset, opened);
  const Dim otherwise = test(choice.operands()[2] * times + sum.offset, opened);
  if (!then.is_constant() && !otherwise.is_constant()) return std::nullopt;
  return select(choice.operands()[0], then, otherwise);
}

Dim is_zero(const Dim& dim, int& opened) {
  if (dim.is_constant()) return dim == 0 ? 1 : 0;
  const Polynomial sum(dim);
  const int64_t factor = sum.common_factor() * (sum.terms.begin()->second < 0 ? -1 : 1);
  if (sum.offset % factor != 0) return 0;
  if (factor != 1) return is_zero(floor_div(dim, factor), opened);
  if (dim.interval().within({0, 1})) return 1 - dim;
  if (dim.interval().within({-1, 0})) return 1 + dim;
  if (proves_at_most(1, dim) || proves_at_most(dim, -1)) return 0;
  if (proves_at_most(0, dim) && proves_at_most(dim, 0)) return 1;
  if (const auto decided = test_each_branch(dim, is_zero, opened)) return *decided;
  const Dim reduced = without_nonzero_operands(dim);
  return reduced == dim ? DimNode::make(Kind::kZero, {dim}) : is_zero(reduced, opened);
}

Dim is_non_negative(const Dim& dim, int& opened) {
  if (proves_at_most(0, dim)) return 1;
  if (proves_at_most(dim, -1)) return 0;
  if (dim.interval().min == -1) return negated(is_zero(dim + 1, opened));
  if (dim.interval().max == 0) return is_zero(dim, opened);
  if (const auto decided = test_each_branch(dim, is_non_negative, opened)) return *decided;
  return DimNode::make(Kind::kNonNegative, {floor_div(dim, Polynomial(dim).common_factor())});
}

// Whether a equals b whenever `zero` is 0, as n does 0 in a Reshape that copies a size.
bool agree_at_zero(const Dim& zero, const Dim& a, const Dim& b) {
  // Not by floor_mod, which may assume that its divisor is not 0.
  const auto is_multiple = [&](const Dim& dim) { return floor_div(dim, zero) * zero == dim; };
  if (is_multiple(a - b)) return true;
  if (a == 0 && b.interval().min >= 0 &&
      (proves_at_most(b, zero) || (b.is_symbol() && is_multiple(b.bound())))) {
    return true;
  }
  const Dim symbol = zero - zero.offset();
  return symbol.is_symbol() && substitute(a, symbol, -zero.offset()) == substitute(b, symbol, -zero.offset());
}

bool may_subtract(const Dim& a, const Dim& b) {
  constexpr int64_t kSafe = kUnbounded / 4;
  return Dim(a.offset()).interval().within({-kSafe, kSafe}) &&
         Dim(b.offset()).interval().within({-kSafe, kSafe});
}

}  // namespace

Dim min(const Dim& a, const Dim& b) { return extreme(Kind::kMin, a, b); }

Dim max(const Dim& a, const Dim& b) { return extreme(Kind::kMax, a, b); }

Dim equal(const Dim& a, const Dim& b) {
  if (a == b) return 1;
  if (a.interval().max < b.interval().min || b.interval().max < a.interval().min) return 0;
  int opened = 0;
  return is_zero(a - b, opened);
}

Dim less(const Dim& a, const Dim& b) { return negated(less_equal(b, a)); }

Dim less_equal(const Dim& a, const Dim& b) {
  if (a.interval().max <= b.interval().min) return 1;
  if (a.interval().min > b.interval().max) return 0;
  int opened = 0;
  return is_non_negative(b - a, opened);
}

Dim select(const Dim& condition, const Dim& then, const Dim& otherwise) {
  if (condition.is_constant()) return condition == 0 ? otherwise : then;
  if (then == otherwise) return then;
  if (int opened = 0; !condition.interval().within({0, 1}))
    return select(is_zero(condition, opened), otherwise, then);
  if (condition.offset() == 1 && condition.operands().size() == 1)
    return select(negated(condition), otherwise, then);
  const auto repeats = [&](const Dim& branch) {
    return branch.kind() == Kind::kSelect && branch.operands()[0] == condition;
  };
  if (repeats(then)) return select(condition, then.operands()[1], otherwise);
  if (repeats(otherwise)) return select(condition, then, otherwise.operands()[2]);
  if (then == 1 && otherwise == 0) return condition;
  if (then == 0 && otherwise == 1) return negated(condition);
  if (condition.kind() == Kind::kZero && may_subtract(then, otherwise) &&
      agree_at_zero(condition.operands()[0], then, otherwise)) {
    return otherwise;
  }
  return DimNode::make(Kind::kSelect, {condition, then, otherwise});
}

}  // namespace dg
