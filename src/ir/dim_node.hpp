#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "ir/dim.hpp"

// The inside of Dim, for the files that implement it.
namespace dg {

struct DimNode : std::enable_shared_from_this<DimNode> {
  // The interned node of exactly this form, or a constant if its interval has one value.
  static Dim make(Dim::Kind kind, std::vector<Dim> operands, std::vector<int64_t> coefficients = {},
                  int64_t offset = 0);
  static const DimNode& of(const Dim& dim) { return *dim.node_; }

  Dim::Kind kind = Dim::Kind::kSymbol;
  std::vector<Dim> operands;
  std::vector<int64_t> coefficients;
  int64_t offset = 0;
  Interval interval;
  size_t hash = 0;
  int depth = 0;
  int depth_with_bounds = 0;
  std::vector<Dim> symbols;  // empty in a symbol, which cannot hold itself

  std::string name;
  Dim bound;
  int64_t typical = 0;
  uint64_t serial = 0;
};

// An expression as a sum of terms, none of which is a constant or a sum.
struct Polynomial {
  Polynomial() = default;
  explicit Polynomial(const Dim& dim) { add(dim, 1); }

  void add(const Dim& dim, int64_t times);
  Dim to_dim() const;
  // Of the coefficients, without the offset; 0 if there are no terms.
  int64_t common_factor() const;

  std::map<Dim, int64_t, DimOrder> terms;
  int64_t offset = 0;
};

// The operands of a product, or else the term itself.
std::vector<Dim> factors_of(const Dim& term);

// On numbers, with the meaning that Dim gives them.
int64_t divide_down(int64_t a, int64_t b);
int64_t modulo(int64_t a, int64_t b);

Interval interval_of(const DimNode& node);

// Whether a <= b follows from intervals, the bounds of symbols and the meaning of min, max and division.
bool proves_at_most(const Dim& a, const Dim& b);

}  // namespace dg
