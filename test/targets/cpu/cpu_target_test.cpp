#include "targets/cpu/cpu_target.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "base/parallel.hpp"
#include "ir/builder.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Cpu : public testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::available()) GTEST_SKIP() << "oneDNN is not installed";
  }

  static std::shared_ptr<const Executable> compile(const Module& module, int threads = 1) {
    return cpu::make_target()->compile(module.clone(), {.threads = threads});
  }

  static std::vector<std::string> step_names(const std::string& text) {
    std::vector<std::string> names;
    for (const StepInfo& step : compile(parse_module(text))->steps()) names.push_back(step.name);
    return names;
  }
};

// A convolution with a relu, on images of any size.
Module layer(int64_t channels, int64_t taps, int64_t stride) {
  Module module;
  Builder builder(module);
  const Dim side = module.input_sizes.emplace_back(Dim::symbol("side", {1, 100}));
  const Value x = module.add_parameter("x", {DType::kF32, {1, side, side, channels}});
  const Dim output = ceil_div(side, stride);
  const op::Conv conv{.window = {{stride, stride}, {1, 1}, {taps / 2, taps / 2}, {output, output}}};
  const Value weights = builder.constant(seeded(DType::kF32, {channels, taps, taps, channels}, 1));
  module.outputs = {
      builder.apply(Fn::kMax, {builder.add(conv, {x, weights}), builder.scalar(DType::kF32, 0)})};
  return module;
}

const std::string kScores = R"(
  graph(%logits: f32[200000], %boxes: f32[200000, 4]) {
    %scores = sigmoid(%logits)
    %loose = constant[value=f32[]{-0.1}]()
    %half = constant[value=f32[]{0.5}]()
    %screen = less(%loose, %logits)
    %exact = less(%half, %scores)
    %mask = and(%screen, %exact)
    %best, %at = select_topk[limits={100}](%mask, %scores)
    %again = gather(%scores, %at)
    %sides = exp(%boxes)
    %taken = gather(%sides, %at)
    return %best, %again, %taken
  })";

TEST_F(Cpu, SelectionAndGathersStoreNothingOfTheInputsSize) {
  EXPECT_THAT(step_names(kScores), ElementsAre("select_topk", "gather", "gather"));
  const Tensors inputs = {seeded(DType::kF32, {200000}, 1), seeded(DType::kF32, {200000, 4}, 2)};
  const auto context = compile(parse_module(kScores))->make_context();
  const Tensors results = context->run(inputs);
  EXPECT_TRUE(identical(results[0], results[1]));
  EXPECT_LT(context->stats().device_bytes, inputs[0].bytes() + inputs[1].bytes() + 10000);
}

TEST_F(Cpu, StoresWhatWouldBeComputedManyTimes) {
  EXPECT_THAT(step_names(R"(
    graph(%x: f32[50, 8], %gate: f32[1, 8]) {
      %open = sigmoid(%gate)
      %spread = broadcast[shape={50, 8}](%open)
      %gated = mul(%x, %spread)
      %squared = mul(%gated, %gated)
      %y = add(%squared, %gated)
      return %y
    })"),
              ElementsAre("sigmoid", "add"));
}

TEST_F(Cpu, ALongChainDoesNotExhaustTheStack) {
  Module module;
  Builder builder(module);
  Value x = module.add_parameter("x", {DType::kF32, {3}});
  for (int i = 0; i < 30000; ++i) x = builder.apply(Fn::kAdd, {x, module.parameters[0]});
  module.outputs = {x};
  EXPECT_TRUE(
      same_tensors(compile(module)->make_context()->run(Tensors{f32({1, 2, 0})}), {f32({30001, 60002, 0})}));
}

TEST_F(Cpu, OwnLoopsGiveTheSameBitsOnAnyNumberOfThreads) {
  const Module module = parse_module(R"(
    graph(%x: f32[301, 257]) {
      %scores = sigmoid(%x)
      %rows = reduce[axes={1}](%scores)
      %columns = reduce[axes={0}](%scores)
      %flat = reshape[shape={77357}](%scores)
      %half = constant[value=f32[]{0.5}]()
      %mask = less(%half, %flat)
      %best, %at = select_topk[limits={500}](%mask, %flat)
      %all = nonzero(%mask)
      return %scores, %rows, %columns, %best, %at, %all
    })");
  const Tensors inputs = {seeded(DType::kF32, {301, 257}, 1, -20, 20)};
  const Tensors alone = compile(module, 1)->make_context()->run(inputs);
  for (const int threads : {2, 3, 7}) {
    EXPECT_TRUE(same_tensors(compile(module, threads)->make_context()->run(inputs), alone)) << threads;
  }
}

TEST_F(Cpu, LongReductionsAreTakenInPiecesAndKeepTheFirstOfEqualElements) {
  const Module module = parse_module(R"(
    graph(%x: f32[2, 70, 1500]) {
      %whole = round(%x)
      %flat = reshape[shape={210000}](%whole)
      %tall = reshape[shape={70000, 3}](%whole)
      %all = reduce[axes={0}](%flat)
      %first = reduce[kind=argmax, axes={0}](%flat)
      %columns = reduce[kind=argmin, axes={0}](%tall)
      %strips = reduce[axes={1}](%whole)
      %rows = reduce[axes={2}](%whole)
      %least = reduce[kind=min, axes={1}](%whole)
      return %all, %first, %columns, %strips, %rows, %least
    })");
  const Tensors inputs = {seeded(DType::kF32, {2, 70, 1500}, 1, -9, 9)};
  const auto context = compile(module, 3)->make_context();
  EXPECT_TRUE(same_tensors(context->run(inputs), run(module, inputs)));
  for (const int64_t at : {100000, 190000}) inputs[0].set_float(at, NAN);
  EXPECT_TRUE(same_tensors(context->run(inputs), run(module, inputs)));
}

TEST_F(Cpu, RepeatedRowsAndInterleavedColumnsAreReadWhole) {
  const Module module = parse_module(R"(
    graph(%x: f32[3, 1001, 13], %gate: f32[3, 1, 13], %planes: f32[2, 3, 2500]) {
      %spread = broadcast[shape={3, 1001, 13}](%gate)
      %gated = mul(%x, %spread)
      %negated = neg(%planes)
      %pixels = transpose[permutation={0, 2, 1}](%negated)
      return %gated, %pixels
    })");
  const Tensors inputs = {seeded(DType::kF32, {3, 1001, 13}, 1), seeded(DType::kF32, {3, 1, 13}, 2),
                          seeded(DType::kF32, {2, 3, 2500}, 3)};
  EXPECT_TRUE(same_tensors(compile(module, 2)->make_context()->run(inputs), run(module, inputs)));
}

TEST_F(Cpu, LongRowsOfOneValueAndShortAxesAreReadWhole) {
  const Module module = parse_module(R"(
    graph(%x: f32[4, 2500], %gate: f32[4, 1], %pairs: f32[700, 1, 2]) {
      %spread = broadcast[shape={4, 2500}](%gate)
      %gated = mul(%x, %spread)
      %tiled = broadcast[shape={700, 3, 2}](%pairs)
      %thirds = slice[axis=1, start=1, count=833, step=3](%x)
      return %gated, %tiled, %thirds
    })");
  const Tensors inputs = {seeded(DType::kF32, {4, 2500}, 1), f32({0, -0.0, 3, 3}).reshaped({4, 1}),
                          seeded(DType::kF32, {700, 1, 2}, 3)};
  const Tensors found = compile(module)->make_context()->run(inputs);
  EXPECT_TRUE(std::ranges::equal(found, run(module, inputs), identical));
}

TEST_F(Cpu, ConvolutionsCarryANaNJustAsFarAsTheReference) {
  for (const auto& [stride, solver] : {std::pair(1, "winograd"), std::pair(2, "panels")}) {
    const Module module = layer(32, 3, stride);
    const Tensors inputs = {seeded(DType::kF32, {1, 31, 31, 32}, 2)};
    inputs[0].set_float(9000, NAN);
    const auto program = compile(module);
    EXPECT_EQ(program->steps()[0].solver, solver);
    EXPECT_TRUE(same_tensors(program->make_context()->run(inputs), run(module, inputs), 2e-5));
  }
}

TEST_F(Cpu, LayersThatShareWeightsKeepTheirOwnAttributes) {
  const Module module = parse_module(R"(
    graph(%x: f32[1, 900, 2], %rows: f32[200000, 2]) {
      %w = constant[value=f32[2, 2, 2]{1, 2, 3, 4, 5, 6, 7, 8}]()
      %dense = conv[strides={1}, dilations={1}, pads={0}, output={400}](%x, %w)
      %sums = conv[strides={1}, dilations={1}, pads={1}, output={900}](%x, %w)
      %zero = constant[value=f32[]{0}]()
      %padded = max(%sums, %zero)
      %strided = conv[strides={2}, dilations={1}, pads={0}, output={450}](%x, %w)
      %m = constant[value=f32[2, 2]{1, 2, 3, 4}]()
      %product = matmul(%rows, %m)
      %plain = add(%product, %rows)
      %flipped = matmul[transposed_b=true](%rows, %m)
      return %dense, %padded, %strided, %plain, %flipped
    })");
  const Tensors inputs = {seeded(DType::kF32, {1, 900, 2}, 1), seeded(DType::kF32, {200000, 2}, 2)};
  EXPECT_TRUE(same_tensors(compile(module, 2)->make_context()->run(inputs), run(module, inputs), 1e-5));
}

TEST_F(Cpu, ContextsOfOneProgramRunSideBySide) {
  const Module module = layer(32, 3, 1);
  const auto program = compile(module);
  run_in_parallel(4, 4, [&](size_t thread) {
    const auto context = program->make_context();
    for (int64_t side = 1; side < 12; ++side) {
      const Tensors inputs = {seeded(DType::kF32, {1, side, side, 32}, thread)};
      EXPECT_TRUE(same_tensors(context->run(inputs), run(module, inputs), 2e-5));
    }
  });
}

TEST_F(Cpu, ServesMoreSizesThanItKeepsPrimitivesFor) {
  const Module module = layer(4, 1, 1);
  const auto context = compile(module)->make_context();
  for (int64_t side = 1; side < 70; ++side) {
    const Tensors inputs = {seeded(DType::kF32, {1, side, side, 4}, side)};
    ASSERT_TRUE(same_tensors(context->run(inputs), run(module, inputs), 1e-6));
  }
}

TEST_F(Cpu, KeptReadersFollowNewInputsAndSizes) {
  const Module module = parse_module(R"(
    graph<n in 0..50>(%x: f32[n, 3], %at: i64[4], %scale: f32[], %w: f32[3, 3]) {
      %rows = gather(%x, %at)
      %scaled = mul(%rows, %scale)
      %joined = concat(%scaled, %x)
      %sums = matmul(%joined, %w)
      %y = add(%sums, %scale)
      return %y, %joined
    })");
  const auto context = compile(module)->make_context();
  std::vector<Tensors> alive;  // so that no input lies where an earlier one did
  for (const int64_t n : {5, 5, 9, 9, 5}) {
    const uint64_t seed = alive.size();
    const Tensors& inputs =
        alive.emplace_back(Tensors{seeded(DType::kF32, {n, 3}, seed), seeded(DType::kI64, {4}, seed, -n, n),
                                   seeded(DType::kF32, {}, seed), seeded(DType::kF32, {3, 3}, seed)});
    EXPECT_TRUE(same_tensors(context->run(inputs), run(module, inputs), 1e-6));
  }
}

TEST_F(Cpu, ACellIsReplayedWithNewInputsSizesAndFaults) {
  const Module module = parse_module(R"(
    graph<n in 0..9000>(%all: f32[5, n, 2], %trip: i64[], %state: f32[n, 3], %gain: f32[]) {
      %w = constant[value=f32[3, 2]{1, 2, 3, 4, 5, 6}]()
      %bias = constant[value=f32[2]{7, 8}]()
      %sums = matmul[bias=true](%state, %w, %bias)
      %given = gather(%all, %trip)
      %gates = add(%sums, %given)
      %first = slice[axis=1, count=1](%gates)
      %y = mul(%first, %gain)
      return %y, %gates, %state
    })");
  const auto context = compile(module)->make_context();
  std::vector<std::pair<Tensors, Tensors>> runs;  // a later run must not change an earlier one's results
  for (const int64_t n : {4, 4, 0, 0, 4, 9000, 7, 7}) {
    const uint64_t seed = runs.size();
    Tensors inputs = {seeded(DType::kF32, {5, n, 2}, seed), Tensor::from_ints(DType::kI64, {}, {5}),
                      seeded(DType::kF32, {n, 3}, seed), seeded(DType::kF32, {}, seed)};
    EXPECT_THAT(error_of([&] { context->run(inputs); }),
                HasSubstr(n > 0 ? "index 5 is outside" : "no error"));
    inputs[1] = seeded(DType::kI64, {}, seed, -5, 5);
    runs.emplace_back(context->run(inputs), run(module, inputs));
  }
  for (const auto& [found, wanted] : runs) EXPECT_TRUE(same_tensors(found, wanted, 1e-5));
}

TEST_F(Cpu, ALargeResultsMemoryIsUsedAgainOnlyOnceItIsDropped) {
  const Module module = parse_module(R"(
    graph(%x: f32[1]) {
      %y = broadcast[shape={9000000}](%x)
      return %y
    })");
  auto context = compile(module)->make_context();
  const auto filled = [&](double value) { return context->run(Tensors{f32({value})})[0]; };
  const Tensor held = filled(1);
  const std::byte* dropped = filled(2).data();
  const Tensor decoy(DType::kF32, held.extents());  // which would take a block that had been freed
  const Tensor last = filled(3);
  context.reset();
  EXPECT_EQ(last.data(), dropped);
  EXPECT_EQ(held.float_at(8999999), 1);
  EXPECT_EQ(last.float_at(8999999), 3);
}

TEST_F(Cpu, ALongSortRepeatsInRecycledMemory) {
  const Module module = parse_module(R"(
    graph(%x: f32[2000000]) {
      %y, %at = topk[k=2000000, largest=false](%x)
      return %y
    })");
  const auto context = compile(module)->make_context();
  for (const uint64_t seed : {1, 2}) {
    const Tensor x = seeded(DType::kF32, {2000000}, seed);
    std::vector<double> sorted = x.floats();
    std::ranges::sort(sorted);
    EXPECT_TRUE(context->run(Tensors{x})[0].floats() == sorted);
  }
}

TEST_F(Cpu, AGatherWithAnEmptyResultChecksNoIndex) {
  const Module module = parse_module(R"(
    graph<a in 0..9, b in 0..9>(%x: f32[a, 3, b], %at: i64[2]) {
      %y = gather[axis=1](%x, %at)
      return %y
    })");
  const auto context = compile(module)->make_context();
  const Tensor at = Tensor::from_ints(DType::kI64, {2}, {1, 7});
  for (const Extents& extents : {Extents{0, 3, 2}, {2, 3, 0}}) {
    const Tensors inputs = {Tensor(DType::kF32, extents), at};
    EXPECT_TRUE(same_tensors(context->run(inputs), run(module, inputs)));
  }
  const Tensors inputs = {seeded(DType::kF32, {2, 3, 2}, 1), at};
  EXPECT_THAT(error_of([&] { context->run(inputs); }), HasSubstr("index 7 is outside"));
}

TEST_F(Cpu, ASmallStageChecksItsSizesBeforeItUsesThem) {
  Module module = parse_module("graph<n in 0..9>(%x: f32[n]) {\nreturn %x\n}");
  Builder builder(module);
  const Value x = module.parameters[0];
  module.outputs = {builder.apply(Fn::kNeg, {builder.slice(x, 0, 2, x.dim(0) - 2)})};
  const auto context = compile(module)->make_context();
  const Tensors too_short = {f32({1})};
  for (int turn = 0; turn < 2; ++turn)
    EXPECT_EQ(error_of([&] { context->run(too_short); }), error_of([&] { run(module, too_short); }));
  EXPECT_TRUE(same_tensors(context->run(Tensors{f32({1, 2, 3})}), {f32({-3})}));
}

TEST_F(Cpu, ABatchOfConstantMatricesGivesTheSameBitsInEachRun) {
  for (const auto& [rows, depth] : {std::pair(1, 5), {2, 600}, {150, 20}}) {
    Module module;
    Builder builder(module);
    const Value a = module.add_parameter("a", {DType::kF32, {2, rows, depth}});
    module.outputs = {
        builder.add(op::MatMul{}, {a, builder.constant(seeded(DType::kF32, {2, depth, 150}, 1))})};
    const Tensors inputs = {seeded(DType::kF32, {2, rows, depth}, 2)};
    const Tensors shared = compile(module, 3)->make_context()->run(inputs);
    EXPECT_TRUE(same_tensors(shared, run(module, inputs), 1e-4));
    const auto context = compile(module)->make_context();
    for (int trip = 0; trip < 3; ++trip) EXPECT_TRUE(same_tensors(context->run(inputs), shared));
  }
}

TEST_F(Cpu, RejectsAnAbsurdNumberOfThreads) {
  EXPECT_THAT(error_of([] { compile(layer(4, 1, 1), 1000000); }),
              HasSubstr("threads must be from 0 to 1024"));
}

}  // namespace
}  // namespace dg::test
