#include <algorithm>

#include "base/error.hpp"
#include "ir/dim_node.hpp"

namespace dg {
namespace {

// Shows that an expression is not negative by replacing one factor at a time with what bounds it, until the
// intervals settle the question. It gives up after a fixed number of steps.
class Prover {
 public:
  bool non_negative(const Dim& dim) {
    if (dim.interval().min >= 0) return true;
    if (dim.interval().max < 0 || steps_left_-- <= 0) return false;
    const Polynomial sum(dim);
    if (cancels_at_once(dim, sum)) return true;
    // Later terms are built from earlier ones, so opening them first lets the most cancel.
    for (auto term = sum.terms.rbegin(); term != sum.terms.rend() && steps_left_ > 0; ++term) {
      if (by_opening_term(dim, term->first, term->second)) return true;
    }
    return false;
  }

 private:
  // As in a - min(a, b), however long the search through `a` would be.
  static bool cancels_at_once(const Dim& whole, const Polynomial& sum) {
    for (const auto& [term, times] : sum.terms) {
      if (term.kind() != (times > 0 ? Dim::Kind::kMax : Dim::Kind::kMin)) continue;
      for (const Dim& operand : term.operands()) {
        if (!operand.is_constant() && (whole + (operand - term) * times).interval().min >= 0) return true;
      }
    }
    return false;
  }

  bool by_opening_term(const Dim& whole, const Dim& term, int64_t times) {
    const std::vector<Dim> factors = factors_of(term);
    for (size_t opened = factors.size(); opened-- > 0;) {
      if (!can_open(factors[opened], times > 0)) continue;
      Dim others = 1;
      for (size_t i = 0; i < factors.size(); ++i) others = i == opened ? others : others * factors[i];
      if (others.interval().min < 0) continue;
      if (by_opening_factor(whole - term * times, others * times, factors[opened], times > 0)) return true;
    }
    return false;
  }

  static bool can_open(const Dim& factor, bool adds) {
    switch (factor.kind()) {
      case Dim::Kind::kSymbol:
        return adds ? factor.interval().min > 0 : !factor.bound().is_constant();
      case Dim::Kind::kDiv:
        return factor.operands()[1].is_constant();
      case Dim::Kind::kMod:
        return !adds && factor.operands()[1].interval().min >= 0;
      case Dim::Kind::kMin:
      case Dim::Kind::kMax:
      case Dim::Kind::kSelect:
        return true;
      default:
        return false;
    }
  }

  // Of rest + weight * factor, where the weight is at least 0 if the factor `adds`, and else at most 0.
  bool by_opening_factor(const Dim& rest, const Dim& weight, const Dim& factor, bool adds) {
    const auto with = [&](const Dim& replacement) { return non_negative(rest + weight * replacement); };
    const std::span<const Dim> operands = factor.operands();
    switch (factor.kind()) {
      case Dim::Kind::kSymbol:
        return with(adds ? factor.interval().min : factor.bound());
      case Dim::Kind::kMod:
        return with(operands[1] - 1) && (operands[1].interval().min > 0 || with(0));
      case Dim::Kind::kSelect:
        return with(operands[1]) && with(operands[2]);
      case Dim::Kind::kDiv: {
        // Scaled by the divisor. An integer above -1 is not negative, hence the slack.
        const Dim slack = operands[1] - 1;
        return non_negative(rest * operands[1] + weight * (adds ? operands[0] - slack : operands[0]) + slack);
      }
      default:
        return (factor.kind() == Dim::Kind::kMin) == adds ? std::ranges::all_of(operands, with)
                                                          : std::ranges::any_of(operands, with);
    }
  }

  int steps_left_ = 48;
};

bool search(const Dim& a, const Dim& b) try {
  return Prover().non_negative(b - a);
} catch (const ModelError&) {
  return false;  // a step overflowed
}

}  // namespace

bool proves_at_most(const Dim& a, const Dim& b) {
  if (a == b || a.interval().max <= b.interval().min) return true;
  if (a.interval().min > b.interval().max) return false;
  constexpr int kShallow = 6;
  const auto is_shallow = [](const Dim& x) { return x.is_constant() || DimNode::of(x).depth <= kShallow; };
  if (is_shallow(a) && is_shallow(b)) return search(a, b);
  // Every layer asks the same about a resized image, and each search that fails takes all its steps.
  struct Answer {
    Dim a, b;
    bool is_proved = true;
  };
  constexpr size_t kRemembered = 4096;
  thread_local std::vector<Answer> answers(kRemembered);
  Answer& answer = answers[((3 * a.hash()) + b.hash()) % kRemembered];
  if (answer.a != a || answer.b != b) answer = {a, b, search(a, b)};
  return answer.is_proved;
}

}  // namespace dg
