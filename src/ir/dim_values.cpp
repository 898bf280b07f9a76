#include "ir/dim_values.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"
#include "ir/dim_node.hpp"

namespace dg {
namespace {

using Kind = Dim::Kind;

// `dim` made again from other operands.
Dim rebuild(const Dim& dim, const std::vector<Dim>& operands) {
  const auto fold = [&](Dim (*combine)(const Dim&, const Dim&)) {
    return std::accumulate(operands.begin() + 1, operands.end(), operands[0], combine);
  };
  switch (dim.kind()) {
    case Kind::kSum: {
      Polynomial sum(dim.offset());
      for (size_t i = 0; i < operands.size(); ++i) sum.add(operands[i], dim.coefficients()[i]);
      return sum.to_dim();
    }
    case Kind::kProduct:
      return fold(operator*);
    case Kind::kDiv:
      return fold(floor_div);
    case Kind::kMod:
      return fold(floor_mod);
    case Kind::kMin:
      return fold(min);
    case Kind::kMax:
      return fold(max);
    case Kind::kNonNegative:
      return less_equal(0, operands[0]);
    case Kind::kZero:
      return equal(operands[0], 0);
    default:
      return select(operands[0], operands[1], operands[2]);
  }
}

Dim replace_symbols(const Dim& dim, const std::function<Dim(const Dim&)>& replace,
                    std::unordered_map<Dim, Dim>& done) {
  if (dim.is_constant()) return dim;
  if (dim.is_symbol()) return replace(dim);
  if (const auto found = done.find(dim); found != done.end()) return found->second;
  std::vector<Dim> operands;
  for (const Dim& operand : dim.operands()) operands.push_back(replace_symbols(operand, replace, done));
  const Dim result = std::ranges::equal(operands, dim.operands()) ? dim : rebuild(dim, operands);
  return done.emplace(dim, result).first->second;
}

class Bounder {
 public:
  Bounder(const IsKnown& known, const Limits& limits) : known_(known), limits_(limits) {}

  Dim operator()(const Dim& dim, bool upper) {
    if (is_known(dim)) return dim;
    std::unordered_map<Dim, Dim>& done = upper ? uppers_ : lowers_;
    if (const auto found = done.find(dim); found != done.end()) return found->second;
    Dim result = upper ? dim.interval().max : dim.interval().min;
    try {
      if (const auto closer = from_operands(dim, upper))
        result = upper ? min(result, *closer) : max(result, *closer);
      if (const auto limit = limits_.empty() ? limits_.end() : limits_.find(upper ? dim : -dim);
          limit != limits_.end())
        result = upper ? min(result, limit->second) : max(result, -limit->second);
    } catch (const ModelError&) {  // NOLINT(bugprone-empty-catch): it overflowed, and the interval stands
    }
    return done.emplace(dim, result).first->second;
  }

 private:
  bool is_known(const Dim& dim) const { return std::ranges::all_of(dim.symbols(), known_); }

  std::optional<Dim> from_operands(const Dim& dim, bool upper) {
    const std::span<const Dim> operands = dim.operands();
    const bool all_counts = std::ranges::all_of(operands, [](const Dim& x) { return x.interval().min >= 0; });
    const auto each_bounded = [&] {
      std::vector<Dim> bounds;
      for (size_t i = 0; i < operands.size(); ++i) {
        bounds.push_back(
            (*this)(operands[i], dim.kind() == Kind::kSum && dim.coefficients()[i] < 0 ? !upper : upper));
      }
      return rebuild(dim, bounds);
    };
    switch (dim.kind()) {
      case Kind::kSymbol:
        return upper ? std::optional((*this)(dim.bound(), true)) : std::nullopt;
      case Kind::kSum:
      case Kind::kMin:
      case Kind::kMax:
        return each_bounded();
      case Kind::kProduct:
        if (all_counts) return each_bounded();
        return std::transform_reduce(operands.begin(), operands.end(), Dim(upper ? 1 : -1), std::multiplies(),
                                     [&](const Dim& x) { return max((*this)(x, true), -(*this)(x, false)); });
      case Kind::kDiv:
        if (operands[1].is_constant()) return each_bounded();
        if (!upper || !all_counts) return std::nullopt;
        return floor_div((*this)(operands[0], true), max((*this)(operands[1], false), 1));
      case Kind::kMod:
        if (!upper || operands[1].interval().min < 0) return std::nullopt;
        return max((*this)(operands[1], true) - 1, 0);
      case Kind::kSelect: {
        const Dim then = (*this)(operands[1], upper);
        const Dim otherwise = (*this)(operands[2], upper);
        if (is_known(operands[0])) return select(operands[0], then, otherwise);
        return upper ? max(then, otherwise) : min(then, otherwise);
      }
      default:
        return std::nullopt;
    }
  }

  const IsKnown& known_;
  const Limits& limits_;
  std::unordered_map<Dim, Dim> uppers_;
  std::unordered_map<Dim, Dim> lowers_;
};

}  // namespace

void SizeValues::bind(const Dim& symbol, int64_t value) { values_[symbol] = value; }

int64_t SizeValues::evaluate(const Dim& dim) const { return SizeEvaluator(*this)(dim); }

Extents SizeValues::evaluate(const std::vector<Dim>& shape) const { return SizeEvaluator(*this)(shape); }

int64_t SizeEvaluator::operator()(const Dim& dim) {
  if (dim.is_constant()) return dim.constant();
  const auto& known = dim.is_symbol() ? values_->values_ : done_;
  if (const auto found = known.find(dim); found != known.end()) return found->second;
  if (dim.is_symbol()) throw InternalError() << "the size " << dim << " has no value yet";
  const int64_t value = compute(dim);
  done_.emplace(dim, value);
  return value;
}

Extents SizeEvaluator::operator()(const std::vector<Dim>& shape) {
  Extents extents;
  extents.reserve(shape.size());
  for (const Dim& dim : shape) extents.push_back((*this)(dim));
  return extents;
}

int64_t SizeEvaluator::compute(const Dim& dim) {
  const auto operand = [&](size_t i) { return (*this)(dim.operands()[i]); };
  switch (dim.kind()) {
    case Kind::kDiv:
      return divide_down(operand(0), operand(1));
    case Kind::kMod:
      return modulo(operand(0), operand(1));
    case Kind::kNonNegative:
      return operand(0) >= 0 ? 1 : 0;
    case Kind::kZero:
      return operand(0) == 0 ? 1 : 0;
    case Kind::kSelect:
      return operand(operand(0) != 0 ? 1 : 2);
    default:
      break;
  }
  const bool is_sum = dim.kind() == Kind::kSum;
  int64_t total = is_sum ? dim.offset() : operand(0);
  for (size_t i = is_sum ? 0 : 1; i < dim.operands().size(); ++i) {
    int64_t next = operand(i);
    bool overflows = false;
    if (is_sum) {
      overflows = __builtin_mul_overflow(next, dim.coefficients()[i], &next) ||
                  __builtin_add_overflow(total, next, &total);
    } else if (dim.kind() == Kind::kProduct) {
      overflows = __builtin_mul_overflow(total, next, &total);
    } else {
      total = dim.kind() == Kind::kMin ? std::min(total, next) : std::max(total, next);
    }
    if (overflows) throw RunError() << "the size " << dim << " overflows 64 bits";
  }
  return total;
}

void Substitution::add(const Dim& symbol, const Dim& replacement) {
  if (symbol == replacement) return;
  replacements_[symbol] = replacement;
  for (const Dim& successor : replacement.symbols()) forerunners_.emplace(successor, symbol);
  done_ = decltype(done_)();  // clearing would keep all of its buckets, and wipe them each time
}

std::vector<Dim> Substitution::with_forerunners(const Dim& symbol) const {
  std::vector<Dim> all = {symbol};
  DimSet seen = {symbol};
  for (size_t i = 0; i < all.size(); ++i) {
    for (auto [entry, end] = forerunners_.equal_range(all[i]); entry != end; ++entry) {
      if (seen.insert(entry->second).second) all.push_back(entry->second);
    }
  }
  return all;
}

Dim Substitution::operator()(const Dim& dim) const {
  if (empty()) return dim;
  const auto replace = [this](const Dim& symbol) {
    const auto found = replacements_.find(symbol);
    return found == replacements_.end() ? symbol : (*this)(found->second);
  };
  return replace_symbols(dim, replace, done_);
}

Dim substitute(const Dim& dim, const Dim& symbol, const Dim& replacement) {
  std::unordered_map<Dim, Dim> done;
  return replace_symbols(dim, [&](const Dim& found) { return found == symbol ? replacement : found; }, done);
}

Dim upper_bound(const Dim& dim, const IsKnown& known, const Limits& limits) {
  return Bounder(known, limits)(dim, true);
}

int64_t typical(const Dim& dim) {
  if (dim.is_constant()) return dim.constant();
  SizeValues values;
  for (const Dim& symbol : dim.symbols()) values.bind(symbol, DimNode::of(symbol).typical);
  try {
    return values.evaluate(dim);
  } catch (const RunError&) {
    return kUnbounded;
  }
}

}  // namespace dg
