// Rules are tested one by one elsewhere. Here they meet, on graphs that nobody designed.

#include <numeric>
#include <random>

#include "base/switches.hpp"
#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "ir/text.hpp"
#include "passes/pipeline.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

const Extents kInput = {2, 3, 1, 4};

// Grows a valid graph of floats, one step at a time, mostly from its newest values.
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) : random_(seed) {
    for (const char* name : {"x", "y"})
      values_.push_back(module_.add_parameter(name, {DType::kF32, shape_of(kInput)}));
    for (int64_t steps = 4 + below(14); steps > 0; --steps) {
      const Value made = step(below(4) == 0 ? one_of(values_) : values_.back());
      if (made.rank() > 0 && made.rank() <= 6 && made.count().interval().max <= 2000) values_.push_back(made);
    }
    module_.outputs = {values_.back()};
    if (below(3) == 0) module_.outputs.push_back(one_of(values_));
    tidy(module_);
  }

  const Module& module() const { return module_; }

 private:
  int64_t below(int64_t count) { return static_cast<int64_t>(random_() % count); }
  Value one_of(const Values& values) { return values[below(std::ssize(values))]; }

  Value step(Value x) {
    const int64_t axis = below(x.rank());
    switch (below(13)) {
      case 0:
      case 1:
        return transposed(x);
      case 2:
        return reshaped(x, axis);
      case 3:
        return sliced(x, axis);
      case 4:
        return b_.concat({x, below(2) == 0 ? like(x) : sliced(x, axis)}, axis);
      case 5:
        return b_.reduce(Reduction::kMax, x, {axis});
      case 6:
        return b_.apply(below(2) == 0 ? Fn::kSigmoid : Fn::kNeg, {x});
      case 7:
        return b_.apply(std::array{Fn::kAdd, Fn::kMul, Fn::kMax, Fn::kMin, Fn::kSub}[below(5)], {x, like(x)});
      case 8:
        return product(x);
      case 9:
      case 10:
        return selected(x, axis);
      case 11:
        return ranked(x, axis);
      default:
        return ranked(selected(x, axis), axis);
    }
  }

  Value transposed(Value x) {
    Extents permutation(x.rank());
    std::iota(permutation.begin(), permutation.end(), 0);
    for (int64_t i = x.rank() - 1; i > 0; --i) std::swap(permutation[i], permutation[below(i + 1)]);
    return b_.transpose(x, permutation);
  }

  // Splits the axis, joins it to the next, or repeats it.
  Value reshaped(Value x, int64_t axis) {
    Shape shape = x.shape();
    if (axis + 1 < x.rank() && below(2) == 0) {
      shape[axis + 1] = shape[axis + 1] * shape[axis];
      shape.erase(shape.begin() + axis);
      return b_.reshape(x, shape);
    }
    const int64_t factor = floor_mod(shape[axis], 2) == 0 ? 1 + below(2) : 1;
    shape[axis] = floor_div(shape[axis], factor);
    const auto added = shape.insert(shape.begin() + axis + below(2), factor);
    x = b_.reshape(x, shape);
    if (factor == 1) *added = 1 + below(2);
    return b_.broadcast(x, shape);
  }

  Value sliced(Value x, int64_t axis) {
    const Dim start = min(below(3) / 2, x.dim(axis));
    if (below(4) == 0) return b_.slice(x, axis, x.dim(axis) - 1, x.dim(axis), -1);
    return b_.slice(x, axis, start, min(1 + below(3), x.dim(axis) - start));
  }

  // Something of the same shape: an earlier value, or a constant along some axis.
  Value like(Value x) {
    Values alike = values_;
    std::erase_if(alike, [&](Value other) { return other.shape() != x.shape(); });
    if (!alike.empty() && below(2) == 0) return one_of(alike);
    const int64_t axis = below(x.rank());
    if (!x.dim(axis).is_constant() || below(3) == 0)
      return b_.filled(x.type(), static_cast<double>(below(2)));
    Extents extents(x.rank(), 1);
    extents[axis] = x.dim(axis).constant();
    return b_.broadcast(b_.constant(seeded(DType::kF32, extents, random_())), x.shape());
  }

  Value product(Value x) {
    if (x.rank() < 2 || !x.shape().back().is_constant()) return x;
    return b_.add(op::MatMul{},
                  {x, b_.constant(seeded(DType::kF32, {x.shape().back().constant(), 3}, random_()))});
  }

  // One number for each position along the axis.
  Value key_of(Value x, int64_t axis) {
    for (int64_t other = 0; other < x.rank(); ++other) {
      if (other == axis) continue;
      const bool has_first = x.dim(other).interval().min > 0 && below(4) > 0;
      x = has_first ? b_.slice(x, other, 0, 1) : b_.reduce(Reduction::kMax, x, {other});
    }
    return b_.flatten(x);
  }

  Value selected(Value x, int64_t axis) {
    const Value mask = b_.apply(Fn::kLess, {b_.scalar(DType::kF32, 0.3), key_of(like(x), axis)});
    const Value own = b_.apply(Fn::kLess, {b_.scalar(DType::kF32, 0.3), key_of(x, axis)});
    return b_.gather(x, b_.add(op::NonZero{}, {below(3) == 0 ? mask : own}), axis);
  }

  Value ranked(Value x, int64_t axis) {
    const Dim k = below(3) == 0 ? x.dim(axis) : min(1 + below(3), x.dim(axis));
    const Instruction& topk = b_.add_instruction(op::TopK{0, k, below(4) > 0}, {key_of(x, axis)});
    values_.push_back(topk.result(0));
    return b_.gather(x, topk.result(1), axis);
  }

  std::mt19937_64 random_;
  Module module_;
  Builder b_{module_};
  Values values_;
};

void expect_same_results(uint64_t seed) {
  const RandomGraph graph(seed);
  Module passed = graph.module().clone();
  ASSERT_EQ(error_of([&] { optimize(passed); }), "no error") << to_text(graph.module());
  for (const double low : {-3.0, -1.0, 0.5}) {
    const Tensors inputs = {seeded(DType::kF32, kInput, seed, low, low + 2.5),
                            seeded(DType::kF32, kInput, ~seed, low, low + 2.5)};
    ASSERT_TRUE(same_tensors(run(passed, inputs), run(graph.module(), inputs), 1e-4))
        << to_text(graph.module()) << to_text(passed);
  }
}

TEST(RandomGraphs, GiveTheSameResultsWithAndWithoutThePasses) {
  for (uint64_t seed = 0; seed < 1000 && !HasFailure(); ++seed) expect_same_results(seed);
}

TEST(RandomGraphs, NoRuleNeedsAnother) {
  uint64_t seed = 1000;
  for (const std::string& name : pass_names()) {
    SCOPED_TRACE(name);
    const ScopedSwitch disabled("DISABLE_PASSES", name);
    for (int i = 0; i < 10 && !HasFailure(); ++i) expect_same_results(++seed);
  }
}

}  // namespace
}  // namespace dg::test
