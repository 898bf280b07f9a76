#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace dg {

inline constexpr int64_t kUnbounded = std::numeric_limits<int64_t>::max();

// Both ends are included. An end that would overflow stays at the limit of int64.
struct Interval {
  int64_t min = -kUnbounded - 1;
  int64_t max = kUnbounded;

  bool within(const Interval& other) const { return other.min <= min && max <= other.max; }
  bool operator==(const Interval&) const = default;
};

// The model is to blame for this wherever it is found, in a rewrite too.
class SizeOverflow : public ModelError {};

struct DimNode;

// An integer expression over symbols: a size, an index or a condition (0 or 1). Expressions are simplified
// as they are made and then interned, so `==` tells whether two have the same canonical form.
class Dim {
 public:
  enum class Kind : uint8_t {
    kConstant,
    kSymbol,
    kSum,  // offset() + the operands, each times its coefficient
    kProduct,
    kDiv,  // rounds down
    kMod,  // has the divisor's sign
    kMin,
    kMax,
    kNonNegative,  // 1 if the operand is at least 0
    kZero,         // 1 if the operand is 0
    kSelect,       // condition, then, otherwise
  };

  Dim(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor): a static size is a Dim

  // A new symbol, distinct from all others. It lies in `range`, and never exceeds `bound`. Unless it is
  // given, its typical value is that of its bound, or a few hundred if nothing useful bounds it.
  static Dim symbol(std::string name, Interval range, const std::optional<Dim>& bound = std::nullopt,
                    std::optional<int64_t> typical = std::nullopt);

  Kind kind() const;
  bool is_constant() const { return node_ == nullptr; }
  bool is_symbol() const { return kind() == Kind::kSymbol; }
  // Throws InternalError unless is_constant().
  int64_t constant() const;
  Interval interval() const;

  std::span<const Dim> operands() const;
  std::span<const int64_t> coefficients() const;
  // The constant term of a constant or a sum; otherwise 0.
  int64_t offset() const;
  // How deep its operations nest; 0 for a constant or a symbol.
  int depth() const;
  // The same, but it goes on through the bounds of symbols.
  int depth_with_bounds() const;

  // Of a symbol.
  const std::string& name() const;
  const Dim& bound() const;

  // The symbols that appear in it, oldest first; those in their bounds do not count.
  std::vector<Dim> symbols() const;

  bool operator==(const Dim& other) const { return node_ == other.node_ && value_ == other.value_; }
  size_t hash() const;

 private:
  friend struct DimNode;

  int64_t value_ = 0;
  std::shared_ptr<const DimNode> node_;
};

// A fixed order by structure and by age of symbols. It says nothing about values.
struct DimOrder {
  bool operator()(const Dim& a, const Dim& b) const;
};

// These throw SizeOverflow if a constant overflows. Division by zero gives some number and never traps,
// so an expression can be evaluated before the check that guards it.
Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator-(const Dim& a);
Dim operator*(const Dim& a, const Dim& b);
// Adding them one by one would take quadratic time.
Dim total_of(std::span<const Dim> terms);
Dim floor_div(const Dim& a, const Dim& b);
Dim ceil_div(const Dim& a, const Dim& b);
Dim floor_mod(const Dim& a, const Dim& b);
Dim min(const Dim& a, const Dim& b);
Dim max(const Dim& a, const Dim& b);
inline Dim clamp(const Dim& value, const Dim& low, const Dim& high) { return min(max(value, low), high); }

// Conditions.
Dim equal(const Dim& a, const Dim& b);
Dim less(const Dim& a, const Dim& b);
Dim less_equal(const Dim& a, const Dim& b);
inline Dim negated(const Dim& condition) { return 1 - condition; }
inline Dim both(const Dim& a, const Dim& b) { return min(a, b); }
inline Dim either(const Dim& a, const Dim& b) { return max(a, b); }
Dim select(const Dim& condition, const Dim& then, const Dim& otherwise);

// Its value where each symbol has its typical one. That serves to choose between kernels, never to reserve
// memory. It is kUnbounded if it overflows.
int64_t typical(const Dim& dim);

// True only if it holds for all values of the symbols; false may also mean "unknown".
inline bool provably(const Dim& condition) { return condition == Dim(1); }
inline bool provably_equal(const Dim& a, const Dim& b) { return a == b || provably(equal(a, b)); }

// An expression shares its parts and its text does not, so that text can be exponentially long.
inline constexpr int64_t kMostShownParts = 500;

// The form that the IR's text uses, with "..." after `most_parts` numbers, symbols and operations. `name`
// spells each symbol; by default its own name does.
std::string to_string(const Dim& dim, const std::function<std::string(const Dim&)>& name = nullptr,
                      int64_t most_parts = kMostShownParts);
std::ostream& operator<<(std::ostream& out, const Dim& dim);

}  // namespace dg

template <>
struct std::hash<dg::Dim> {
  size_t operator()(const dg::Dim& dim) const { return dim.hash(); }
};
