#include <algorithm>
#include <bit>
#include <cmath>
#include <numbers>
#include <span>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/scope.hpp"

// A counter-based generator: a number is a hash of the seed, the run, the loops' iterations and its position.
// So it is the same on every target, and no kernel keeps state.
namespace dg::onnx {
namespace {

constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;

uint64_t hash_of(const std::string& text) {
  uint64_t hash = 0;
  for (const unsigned char letter : text) hash = (hash + letter) * kGoldenRatio;
  return hash;
}

Expr bits(Builder& builder, uint64_t value) {
  return {builder, builder.constant(Tensor::from_ints(DType::kU64, {}, {static_cast<int64_t>(value)}))};
}

// The output function of SplitMix64.
Expr scrambled(const Expr& x) {
  const auto folded = [](const Expr& y, int shift) {
    return y.apply(Fn::kXor, y.apply(Fn::kShiftRight, shift));
  };
  const Expr first = folded(x, 30) * bits(x.builder(), 0xbf58476d1ce4e5b9);
  return folded(folded(first, 27) * bits(x.builder(), 0x94d049bb133111eb), 31);
}

// Differs from one evaluation of the node to the next. Without a seed, it also differs from node to node.
Expr key_of(const Node& node) {
  Builder& builder = node.builder();
  const Values counters = node.scope().counters();
  const auto state = [&](int64_t position) { return node.expr(builder.slice(counters[0], 0, position, 1)); };
  const Expr seed = node.has("seed") ? bits(builder, std::bit_cast<uint64_t>(node.real("seed")))
                                     : state(1) + bits(builder, hash_of(node.key("seed")));
  Expr evaluation = scrambled(state(0) + bits(builder, hash_of(node.scope().path())));
  for (const Value trip : std::span(counters).subspan(1))
    evaluation = scrambled(evaluation + node.expr(trip).to(DType::kU64));
  return scrambled(seed) + evaluation;
}

// Strictly between 0 and 1, in f64 for that type and otherwise in f32. Streams are independent.
Expr unit_numbers(const Node& node, const TensorType& type, uint64_t stream = 0) {
  Builder& builder = node.builder();
  const Expr start = scrambled(key_of(node) + bits(builder, stream + 1));
  const Expr hash =
      scrambled(start + iota(builder, type.count()).to(DType::kU64) * bits(builder, kGoldenRatio));
  const bool wide = type.dtype == DType::kF64;
  const int digits = wide ? 52 : 23;
  const Expr whole = hash.apply(Fn::kShiftRight, 64 - digits).to(wide ? DType::kF64 : DType::kF32);
  return ((whole + 0.5) * std::ldexp(1, -digits)).reshape(type.shape);
}

TensorType result_type(const Node& node) {
  TensorType type;
  if (node.has_input(0)) {
    type = node.input(0).type();
  } else {
    const Extents extents = node.integers("shape");
    expect(std::ranges::all_of(extents, [](int64_t size) { return size >= 0; }), "shape is ", extents,
           ", which has a negative size");
    type.shape = shape_of(extents);
  }
  type.dtype = node.dtype("dtype", type.dtype);
  expect(is_float(type.dtype), "the result must be of a float type, not ", type.dtype);
  return type;
}

Results uniform(const Node& node) {
  const TensorType type = result_type(node);
  const double low = node.real("low", 0);
  return (unit_numbers(node, type) * (node.real("high", 1) - low) + low).to(type.dtype);
}

// By Box and Muller's transform.
Results normal(const Node& node) {
  const TensorType type = result_type(node);
  const Expr radius = (-2 * unit_numbers(node, type, 0).apply(Fn::kLog)).apply(Fn::kSqrt);
  const Expr angle = unit_numbers(node, type, 1) * (2 * std::numbers::pi);
  return (radius * angle.apply(Fn::kCos) * node.real("scale", 1) + node.real("mean", 0)).to(type.dtype);
}

Results bernoulli(const Node& node) {
  const Expr chance = node.expr(0).widened();
  return (unit_numbers(node, chance.value().type()) < chance).to(node.dtype("dtype", node.input(0).dtype()));
}

// With Gumbel noise added to the logarithms of the chances, each class is the largest with just its chance.
Results multinomial(const Node& node) {
  Builder& builder = node.builder();
  const Expr scores = node.expr(0).widened();
  expect(scores.rank() == 2, "expected scores of [batch, classes], but got ", node.input(0).type());
  const int64_t samples = node.integer("sample_size", 1);
  expect(samples >= 0, "sample_size is ", samples, ", which is negative");
  const Expr unit = unit_numbers(node, {scores.dtype(), {scores.dim(0), samples, scores.dim(1)}});
  const Expr noisy = unsqueeze(builder, scores, {1}) - (-unit.apply(Fn::kLog)).apply(Fn::kLog);
  return noisy.reduce(Reduction::kArgMax, {2})
      .reshape({scores.dim(0), samples})
      .to(node.dtype("dtype", DType::kI32));
}

}  // namespace

OperatorTable random_operators() {
  return {{"Bernoulli", bernoulli},     {"Multinomial", multinomial}, {"RandomNormal", normal},
          {"RandomNormalLike", normal}, {"RandomUniform", uniform},   {"RandomUniformLike", uniform}};
}

}  // namespace dg::onnx
