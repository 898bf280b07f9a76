#include "ir/dim.hpp"

#include <gtest/gtest.h>

#include <random>

#include "ir/dim_values.hpp"
#include "ir/type.hpp"
#include "support/tensors.hpp"

namespace dg {
namespace {

Dim size(const char* name, int64_t most = 1 << 20) { return Dim::symbol(name, {0, most}); }

TEST(Dim, Cancels) {
  const Dim n = size("n");
  const Dim m = size("m");
  EXPECT_EQ(floor_div(n * 84, n), 84);
  EXPECT_EQ(n + (300 - n), 300);
  EXPECT_EQ(floor_div((n + 1) * (m + 2), n + 1), m + 2);
  EXPECT_EQ(floor_div(n, 4) * 4 + floor_mod(n, 4), n);
  EXPECT_EQ(floor_div(n * 4 + 3, 64), floor_div(n, 16));
  EXPECT_EQ(floor_mod(n * 4 + 3, 64), floor_mod(n, 16) * 4 + 3);
  EXPECT_EQ(floor_div(floor_div(n, 3), 5), floor_div(n, 15));
  EXPECT_EQ(select(equal(n, 0), 0, n * 4), n * 4);
}

TEST(Dim, ProvesFromBounds) {
  const Dim rows = size("rows");
  const Dim n = Dim::symbol("n", {0, kUnbounded}, rows * 9);
  const Dim k = min(1000, n);
  EXPECT_TRUE(provably(less_equal(k, n)));
  EXPECT_TRUE(provably(less_equal(k * 4, rows * 36)));
  EXPECT_TRUE(provably(less_equal(ceil_div(rows, 2), rows)));
  EXPECT_EQ(min(k, kUnbounded), k);
  EXPECT_FALSE(less_equal(n, rows).is_constant());
  EXPECT_EQ(upper_bound(k + n, [&](const Dim& symbol) { return symbol == rows; }),
            min(1000, rows * 9) + rows * 9);
}

TEST(Dim, ProvesThatAMinimumIsAtMostALongOperand) {
  Dim total = 0;
  for (int level = 0; level < 5; ++level) total = total + min(1000, min(size("n"), size("m")));
  const Dim kept = select(equal(total, 0), 0, Dim::symbol("kept", {0, kUnbounded}, total));
  EXPECT_TRUE(provably(less_equal(min(300, kept), kept)));
}

TEST(Dim, BroadcastsDoNotNest) {
  const Dim n = size("n");
  const Dim m = size("m");
  const Dim both_sizes = broadcast_size(n, m);
  EXPECT_EQ(broadcast_size(m, n), both_sizes);
  EXPECT_EQ(broadcast_size(both_sizes, n), both_sizes);
  EXPECT_EQ(broadcast_size(m, both_sizes), both_sizes);
  EXPECT_EQ(broadcast_size(n, 5), 5);
}

TEST(Dim, ComparesAndShowsALongChainOfChoices) {
  const Dim first = size("n");
  SizeValues values;
  values.bind(first, 0);
  Dim length = first;
  for (int i = 0; i < 100; ++i) {
    const Dim grows = size("grows", 1);
    values.bind(grows, i % 2);
    length = select(grows, length + 1, length);
  }
  EXPECT_EQ(values.evaluate(equal(length, 50)), 1);
  EXPECT_EQ(values.evaluate(less(length, 50)), 0);
  EXPECT_TRUE(to_string(length).ends_with("...)"));
}

TEST(Substitution, KnowsWhichSymbolsLeadToAnother) {
  const Dim a = size("a");
  const Dim b = size("b");
  const Dim c = size("c");
  Substitution sizes;
  sizes.add(a, b + 1);
  sizes.add(b, min(c, 3));
  EXPECT_EQ(sizes.with_forerunners(c), (std::vector<Dim>{c, b, a}));
  EXPECT_EQ(sizes.with_forerunners(a), std::vector<Dim>{a});
}

TEST(Dim, ReportsOverflow) {
  EXPECT_EQ(test::error_of([] { return Dim(kUnbounded) + 1; }), "a size overflows 64 bits");
  const Dim n = size("n", kUnbounded);
  SizeValues values;
  values.bind(n, int64_t{1} << 40);
  EXPECT_EQ(test::error_of([&] { values.evaluate(n * n); }), "the size n*n overflows 64 bits");
}

// An expression, built through the simplifier, beside its value computed directly.
struct Sample {
  Dim dim;
  int64_t value;
};

class RandomExpressions {
 public:
  explicit RandomExpressions(uint64_t seed) : random_(seed) {
    const Sample host = add_symbol({0, pick(1, 40)});
    leaves_ = {host, add_symbol({pick(1, 3), pick(3, 9)}), add_symbol({-pick(0, 9), pick(0, 9)})};
    const Dim bounded = Dim::symbol("bounded", {0, kUnbounded}, host.dim * 2 + 1);
    leaves_.push_back({bounded, pick(0, (host.value * 2) + 1)});
    values_.bind(bounded, leaves_.back().value);
  }

  // Checks the expression and each of its parts.
  Sample make(int depth) {
    Sample sample = combine(depth);
    EXPECT_EQ(values_.evaluate(sample.dim), sample.value) << sample.dim;
    EXPECT_TRUE(Dim(sample.value).interval().within(sample.dim.interval())) << sample.dim;
    const Dim bound = upper_bound(sample.dim, [&](const Dim& symbol) { return symbol == leaves_[0].dim; });
    EXPECT_GE(values_.evaluate(bound), sample.value) << sample.dim << " is below " << bound;
    return sample;
  }

 private:
  Sample combine(int depth) {
    if (depth == 0) {
      const int64_t constant = pick(-4, 12);
      return pick(0, 2) == 0 ? Sample{constant, constant} : leaves_[pick(0, 3)];
    }
    const Sample a = make(static_cast<int>(pick(0, depth - 1)));
    const Sample b = make(depth - 1);
    const auto quotient = [&] {
      return static_cast<int64_t>(std::floor(static_cast<long double>(b.value) / a.value));
    };
    switch (pick(0, a.value == 0 ? 7 : 9)) {
      case 0:
        return {a.dim + b.dim, a.value + b.value};
      case 1:
        return {a.dim - b.dim, a.value - b.value};
      case 2:
        return {a.dim * b.dim, a.value * b.value};
      case 3:
        return {min(a.dim, b.dim), std::min(a.value, b.value)};
      case 4:
        return {max(a.dim, b.dim), std::max(a.value, b.value)};
      case 5:
        return {less(a.dim, b.dim), a.value < b.value};
      case 6:
        return {equal(a.dim, b.dim), a.value == b.value};
      case 7: {
        const Sample c = make(depth - 1);
        return {select(equal(c.dim, 0), a.dim, b.dim), c.value == 0 ? a.value : b.value};
      }
      case 8:
        return {floor_div(b.dim, a.dim), quotient()};
      default:
        return {floor_mod(b.dim, a.dim), b.value - (quotient() * a.value)};
    }
  }

  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }

  Sample add_symbol(Interval range) {
    Sample sample{Dim::symbol("s" + std::to_string(random_() % 100), range), pick(range.min, range.max)};
    values_.bind(sample.dim, sample.value);
    return sample;
  }

  SizeValues values_;
  std::mt19937_64 random_;
  std::vector<Sample> leaves_;
};

TEST(Dim, SimplificationKeepsValuesIntervalsAndBounds) {
  for (uint64_t seed = 0; seed < 20000; ++seed) {
    RandomExpressions(seed).make(1 + static_cast<int>(seed % 4));
    ASSERT_FALSE(HasFailure()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace dg
