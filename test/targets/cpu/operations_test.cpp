#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <random>

#include "base/text.hpp"
#include "ir/builder.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"
#include "targets/cpu/cpu_target.hpp"

// The target's own code against the reference evaluation, on both sides of the sizes at which it changes
// course.
namespace dg::test {
namespace {

class CpuOperations : public testing::Test {
 protected:
  void SetUp() override {
    if (!cpu::available()) GTEST_SKIP() << "oneDNN is not installed";
  }

  static Tensors run_on_cpu(const Module& module, const Tensors& inputs, int threads = 1) {
    return cpu::make_target()->compile(module.clone(), {.threads = threads})->make_context()->run(inputs);
  }

  // The bits must not depend on the threads either.
  static testing::AssertionResult matches(const Module& module, const Tensors& inputs, double tolerance = 0) {
    const Tensors alone = run_on_cpu(module, inputs);
    testing::AssertionResult result = same_tensors(alone, run(module, inputs), tolerance);
    if (result) result = same_tensors(run_on_cpu(module, inputs, 3), alone);
    return result << '\n' << to_text(module, {.most_elements = 4});
  }

  static std::vector<std::string> steps_of(const Module& module) {
    std::vector<std::string> names;
    for (const StepInfo& step : cpu::make_target()->compile(module.clone(), {})->steps())
      names.push_back(step.name);
    return names;
  }

  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }
  int64_t one_of(const Extents& choices) { return choices[between(0, std::ssize(choices) - 1)]; }

  // Adds a spatial axis to each. Its windows may start inside the input, and may miss it.
  void add_axis(Window& window, Extents& input, Extents& taps) {
    input.push_back(between(1, 12));
    taps.push_back(between(1, 4));
    window.strides.push_back(one_of({1, 1, 2, 3, 5}));
    window.dilations.push_back(one_of({1, 1, 2}));
    window.pads.emplace_back(between(-1, 3));
    window.output.emplace_back(between(1, 2 + (input.back() / window.strides.back())));
  }

  std::pair<Module, Tensors> convolution(DType dtype, double range, uint64_t seed, bool transposed = false) {
    op::Conv conv{.groups = one_of({1, 1, 2, 9, 70}), .transposed = transposed, .sums = {.bias = true}};
    Extents extents = {between(1, 3)};
    Extents filter = {conv.groups * one_of({1, 1, 3, conv.groups > 2 ? 1 : one_of({19, 67})})};
    for (int64_t axes = between(1, 2); axes > 0; --axes) add_axis(conv.window, extents, filter);
    if (dtype == DType::kI8) conv.fill = one_of({0, -128, 127, 5});
    if (transposed) conv.window.output.back() = between(1, 30);
    filter.push_back(conv.groups > 9 ? 1 : one_of({1, 1, 3, 4}));
    extents.push_back(conv.groups * filter.back());
    Module module;
    Builder builder(module);
    module.outputs = {
        builder.add(conv, {module.add_parameter("x", {dtype, shape_of(extents)}),
                           builder.constant(seeded(dtype, filter, seed, -range, range)),
                           builder.constant(seeded(sum_type(dtype), {filter[0]}, 1, -range, range))})};
    return {std::move(module), Tensors{seeded(dtype, extents, seed + 1, -range, range)}};
  }

 private:
  std::mt19937_64 random_{1};  // NOLINT(bugprone-random-generator-seed): failures must repeat
};

TEST_F(CpuOperations, FunctionsOfFloatsAreGoodToTheLastPlaces) {
  std::vector<double> values = {0, HUGE_VAL, NAN, 0.5, 0.49999997, 2.5, 8388607.5, 0.625, 1, 4, 88.7, 103.9};
  for (uint32_t bits = 1; bits < 0x7f800000; bits += 400009) values.push_back(std::bit_cast<float>(bits));
  for (int i = 0; i < 2000; ++i) values.push_back(i * 0.00731);
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  const Tensors inputs = {f32(values)};
  for (const auto& [name, places] : {std::pair("exp", 2),
                                     {"tanh", 3},
                                     {"erf", 3},
                                     {"log", 4},
                                     {"log1p", 4},
                                     {"sin", 4},
                                     {"cos", 4},
                                     {"floor", 0},
                                     {"ceil", 0},
                                     {"round", 0},
                                     {"sign", 0}}) {
    const Module module =
        parse_module(cat("graph(%x: f32[", values.size(), "]) {\n%y = ", name, "(%x)\nreturn %y\n}"));
    const Tensor found = run_on_cpu(module, inputs)[0];
    const Tensor wanted = run(module, inputs)[0];
    // Near their zeros, sines and cosines are as good as the reduction of the angle.
    const double slack = std::string_view(name) == "sin" || std::string_view(name) == "cos" ? 1e-9 : 0;
    for (int64_t i = 0; i < wanted.count(); ++i) {
      const int64_t apart = int64_t{found.data<int32_t>()[i]} - wanted.data<int32_t>()[i];
      const bool is_near =
          std::abs(apart) <= places || std::abs(found.float_at(i) - wanted.float_at(i)) < slack;
      ASSERT_TRUE(std::isnan(wanted.float_at(i)) ? std::isnan(found.float_at(i)) : is_near)
          << name << '(' << values[i] << ") is " << found.float_at(i) << ", " << apart << " places off";
    }
  }
}

TEST_F(CpuOperations, PoolsAnyWindowOverFewAndManyChannels) {
  for (int trial = 0; trial < 200; ++trial) {
    op::Pool pool{trial % 3 == 0 ? op::Pool::Kind::kSum : op::Pool::Kind::kMax};
    Extents extents = {between(1, 2)};
    for (int64_t axes = between(1, 3); axes > 0; --axes) add_axis(pool.window, extents, pool.taps);
    extents.push_back(one_of({1, 3, 17}));
    const DType dtype = trial % 3 == 1 ? DType::kI8 : DType::kF32;
    const Tensor x = seeded(DType::kI8, extents, trial, -100, 100).converted(dtype);
    x.set_float(between(0, x.count() - 1), NAN);
    Module module;
    module.outputs = {Builder(module).add(pool, {module.add_parameter("x", {dtype, shape_of(extents)})})};
    ASSERT_TRUE(matches(module, {x}));
  }
}

TEST_F(CpuOperations, IntegerConvolutionsAreExactAtTheEndsOfTheirRange) {
  for (int trial = 0; trial < 120; ++trial) {
    // The first range fits a byte, and the last does not fit 16 bits.
    const auto [module, inputs] = convolution(DType::kI32, one_of({127, 255, 32767, 40000}), trial);
    ASSERT_TRUE(matches(module, inputs));
  }
}

TEST_F(CpuOperations, ConvolutionsOfBytesReadTheirFillWhereThereIsNoPixel) {
  for (int trial = 0; trial < 100; ++trial) {
    const auto [module, inputs] = convolution(DType::kI8, 128, trial, trial % 3 == 0);
    ASSERT_TRUE(matches(module, inputs));
  }
}

TEST_F(CpuOperations, ProductsOfBytesTakeBatchesEitherWayRound) {
  const Module module = parse_module(R"(
    graph<m in 0..200>(%a: i8[2, m, 37], %b: i8[2, 37, 70], %c: i8[18, 37]) {
      %each = matmul(%a, %b)
      %all = matmul[transposed_b=true](%a, %c)
      return %each, %all
    })");
  for (const int64_t m : {0, 1, 50}) {
    EXPECT_TRUE(matches(
        module, {seeded(DType::kI8, {2, m, 37}, 1, -128, 128), seeded(DType::kI8, {2, 37, 70}, 2, -128, 128),
                 seeded(DType::kI8, {18, 37}, 3, -128, 128)}));
  }
}

TEST_F(CpuOperations, ProductsKeepWeightsOfFewBitsPacked) {
  for (const auto& [bits, block, blocks] : {std::tuple(4, 16, 5), {4, 128, 2}, {2, 16, 1}, {8, 32, 3}}) {
    Module module = parse_module(cat("graph<m in 0..200>(%a: f32[m, ", block * blocks, "]) {\nreturn %a\n}"));
    Builder builder(module);
    const Value codes = builder.constant(seeded(DType::kU8, {83, block * blocks * bits / 8}, 1, 0, 256));
    const Value zeros =
        builder.constant(seeded(DType::kU8, block == 16 ? Extents{} : Extents{83, blocks}, 2, 0, 4));
    // They share their codes alone.
    for (const uint64_t seed : {3, 4}) {
      const Value scales = builder.constant(seeded(DType::kF32, {83, blocks}, seed, -0.01, 0.01));
      const Value weights =
          builder.add_instruction(op::Dequantize{bits, block}, {codes, scales, zeros}).result();
      module.outputs.push_back(builder.add(op::MatMul{true}, {module.parameters[0], weights}));
    }
    EXPECT_THAT(to_text(cpu::make_target()->compile(module.clone(), {})->module()),
                testing::HasSubstr("dequantize"));
    EXPECT_THAT(steps_of(module), testing::ElementsAre("matmul", "matmul"));
    for (const int64_t m : {0, 1, 30})
      ASSERT_TRUE(matches(module, {seeded(DType::kF32, {m, block * blocks}, 5)}, 1e-5));
    module.outputs.push_back(module.outputs.back().input(1));
    ASSERT_TRUE(matches(module, {seeded(DType::kF32, {2, block * blocks}, 5)}, 1e-5));
  }
}

TEST_F(CpuOperations, ArithmeticWithOneValueForEachRowHasTheSameBits) {
  std::vector<double> values = {0, HUGE_VAL, 1, 3, 0x1.fffffep0, 0x1p-50, 0x1.fffffep127};
  for (uint32_t bits = 1; bits < 0x7f800000; bits += 4000037) values.push_back(std::bit_cast<float>(bits));
  for (size_t i = values.size(); i-- > 0;) values.push_back(-values[i]);
  const auto count = std::ssize(values);
  for (const char* name : {"add", "sub", "mul", "div"}) {
    const Module module =
        parse_module(cat("graph(%x: f32[1, ", count, "], %v: f32[", count, ", 1]) {\n",
                         "%a = broadcast[shape={", count, ", ", count, "}](%x)\n", "%b = broadcast[shape={",
                         count, ", ", count, "}](%v)\n", "%y = ", name, "(%a, %b)\nreturn %y\n}"));
    const Tensors inputs = {f32(values).reshaped({1, count}), f32(values).reshaped({count, 1})};
    const Tensor found = run_on_cpu(module, inputs)[0];
    const Tensor wanted = run(module, inputs)[0];
    for (int64_t i = 0; i < wanted.count(); ++i) {
      ASSERT_TRUE(std::isnan(wanted.float_at(i)) ? std::isnan(found.float_at(i))
                                                 : found.data<int32_t>()[i] == wanted.data<int32_t>()[i])
          << name << " of " << values[i % count] << " and " << values[i / count];
    }
  }
}

TEST_F(CpuOperations, RowsOfOneValueMayBeComputedSharedOrReadOutOfOrder) {
  for (const int64_t length : {31, 32, 100, 1024, 5000}) {
    for (const char* last :
         {"neg(%c)", "max(%c, %b)", "sub(%b, %c)", "transpose[permutation={0, 2, 1}](%c)"}) {
      const Module module =
          parse_module(cat("graph(%x: f32[2, 5, ", length, "], %v: f32[1, 5, 1]) {\n",
                           "%w = abs(%v)\n%b = broadcast[shape={2, 5, ", length, "}](%w)\n",
                           "%a = mul(%b, %x)\n%c = div(%a, %b)\n%y = ", last, "\nreturn %y\n}"));
      ASSERT_TRUE(
          matches(module, {seeded(DType::kF32, {2, 5, length}, 1), seeded(DType::kF32, {1, 5, 1}, 2)}));
    }
  }
}

TEST_F(CpuOperations, SortedKeysKeepTheirBits) {
  const std::vector<double> kinds = {-0.0, 0, NAN, -NAN, HUGE_VAL, -HUGE_VAL, 1e-45, -1e-45, 0, -0.0, -3};
  std::vector<double> values(4000);
  for (double& value : values) value = kinds[between(0, std::ssize(kinds) - 1)];
  const Tensor x = f32(values);
  for (const char* largest : {"true", "false"}) {
    const Tensors sorted =
        run_on_cpu(parse_module(cat("graph(%x: f32[4000]) {\n%y, %at = topk[k=4000, largest=", largest,
                                    "](%x)\nreturn %y, %at\n}")),
                   {x});
    for (int64_t i = 0; i < x.count(); ++i)
      ASSERT_EQ(sorted[0].data<uint32_t>()[i], x.data<uint32_t>()[sorted[1].int_at(i)]) << i;
  }
}

TEST_F(CpuOperations, OtherPackedWeightsAreWidenedAndRearrangedWhileCompiling) {
  Module module;
  Builder builder(module);
  const Value x = module.add_parameter("x", {DType::kF32, {5, 32}});
  const Values parts = {builder.constant(seeded(DType::kU8, {20, 16}, 1, 0, 255)),
                        builder.constant(seeded(DType::kF32, {20, 2}, 2)), builder.scalar(DType::kU8, 8)};
  const Value weights = builder.add_instruction(op::Dequantize{4, 16}, parts).result();
  module.outputs = {builder.add(op::MatMul{}, {x, builder.transpose(weights, {1, 0})})};
  EXPECT_THAT(steps_of(module), testing::ElementsAre("matmul"));
  EXPECT_TRUE(matches(module, {seeded(DType::kF32, {5, 32}, 3)}, 1e-5));
}

TEST_F(CpuOperations, ThreadsShareTheWeightsOfAReplayedCell) {
  Module module;
  Builder builder(module);
  const Value x = module.add_parameter("x", {DType::kF32, {2, 300}});
  module.outputs = {builder.add(op::MatMul{}, {x, builder.constant(seeded(DType::kF32, {300, 1000}, 1))})};
  const auto context = cpu::make_target()->compile(module.clone(), {.threads = 3})->make_context();
  for (const uint64_t seed : {2, 3, 4}) {
    const Tensors inputs = {seeded(DType::kF32, {2, 300}, seed)};
    EXPECT_TRUE(same_tensors(context->run(inputs), run_on_cpu(module, inputs)));
    EXPECT_TRUE(matches(module, inputs, 1e-4));
  }
}

TEST_F(CpuOperations, RecurrencesThatDoNotMeetGetALoopEach) {
  for (const auto& [added, loops] : {std::pair("%b", 2), {"%a", 1}}) {
    const Module module = parse_module(cat(R"(
      graph<n in 0..9>(%x: f32[n, 2], %start: f32[1, 2], %w: f32[2, 2]) {
        %p, %q, %ps, %qs = loop[trips=n, carried=2](%start, %start, %w) graph(%i: i64[], %a: f32[1, 2], %b: f32[1, 2], %v: f32[2, 2]) {
          %c = matmul(%a, %v)
          %d = matmul[transposed_b=true](%b, %v)
          %e = add(%d, )",
                                           added, R"()
          %on = constant[value=bool[]{1}]()
          return %on, %c, %e, %e, %c
        }
        return %p, %q, %ps, %qs
      })"));
    const auto program = cpu::make_target()->compile(module.clone(), {});
    EXPECT_EQ(std::ranges::count_if(program->module().instructions,
                                    [](const auto& own) { return own->op.name() == "loop"; }),
              loops);
    for (const int64_t n : {0, 4})
      EXPECT_TRUE(matches(
          module,
          {seeded(DType::kF32, {n, 2}, 1), seeded(DType::kF32, {1, 2}, 2), seeded(DType::kF32, {2, 2}, 3)},
          1e-5));
  }
}

TEST_F(CpuOperations, ConvolutionsOfFloatsTakeAnyPaddingAndGroups) {
  for (int trial = 0; trial < 120; ++trial) {
    const auto [module, inputs] = convolution(DType::kF32, 1, trial, trial % 2 == 0);
    ASSERT_TRUE(matches(module, inputs, 1e-5));
  }
}

TEST_F(CpuOperations, BytesLessAnyZeroPointGiveExactSums) {
  for (const int64_t groups : {1, 2}) {
    for (const auto& [x_zero, w_zero] : {std::pair(0, 128), {255, 0}, {37, 201}, {128, 255}}) {
      Module module;
      Builder builder(module);
      const op::Conv conv{.window = {{1, 1}, {1, 1}, {1, 1}, {5, 6}}, .groups = groups};
      const Tensor x = seeded(DType::kI32, {1, 5, 6, 7 * groups}, 1, -x_zero, 256 - x_zero);
      const Tensor weights = seeded(DType::kI32, {70, 3, 3, 7}, 2, -w_zero, 256 - w_zero);
      // Neighbours whose sum would saturate in 16 bits.
      for (int64_t i = 0; i < 60; ++i) {
        x.set_int(i, (i < 58 ? 255 : 0) - x_zero);
        weights.set_int(i, (i < 58 ? 255 : 0) - w_zero);
      }
      module.outputs = {builder.add(conv, {module.add_parameter("x", {DType::kI32, shape_of(x.extents())}),
                                           builder.constant(weights)})};
      ASSERT_TRUE(matches(module, {x}));
    }
  }
}

TEST_F(CpuOperations, PackedProductsTakeAnyNumberOfRowsFromData) {
  for (const auto& [k, n] : {std::pair(1, 1), {5, 47}, {2100, 17}, {300, 130}}) {
    Module module = parse_module(cat("graph(%x: f32[150, ", k, R"(], %mask: bool[150]) {
      %rows = nonzero(%mask)
      %a = gather(%x, %rows)
      return %a
    })"));
    Builder builder(module);
    module.outputs = {builder.add(op::MatMul{.sums = {.bias = true}},
                                  {module.outputs[0], builder.constant(seeded(DType::kF32, {k, n}, 1)),
                                   builder.constant(seeded(DType::kF32, {n}, 2))})};
    for (const int64_t rows : {0, 1, 7, 150}) {
      const Tensor mask = Tensor::zeros(DType::kBool, {150});
      for (int64_t i = 0; i < rows; ++i) mask.set_int(i, 1);
      ASSERT_TRUE(matches(module, {seeded(DType::kF32, {150, k}, 3), mask}, 1e-4));
    }
  }
}

TEST_F(CpuOperations, ThreadsShareOutAProductOfTwoVariables) {
  const Module module = parse_module(R"(
    graph(%a: f32[131, 40], %b: f32[40, 301], %c: f32[301, 40]) {
      %plain = matmul(%a, %b)
      %turned = matmul[transposed_b=true](%a, %c)
      return %plain, %turned
    })");
  const Tensors inputs = {seeded(DType::kF32, {131, 40}, 1), seeded(DType::kF32, {40, 301}, 2),
                          seeded(DType::kF32, {301, 40}, 3)};
  EXPECT_TRUE(same_tensors(run_on_cpu(module, inputs, 7), run(module, inputs), 1e-5));
}

TEST_F(CpuOperations, IntegerProductsTakeAnyOperandsAndAnEpilogue) {
  const Module module = parse_module(R"(
    graph(%a: u8[2, 131, 37], %b: i32[2, 37, 21], %c: i32[18, 37]) {
      %wide = convert[dtype=i32](%a)
      %each = matmul(%wide, %b)
      %sums = matmul[transposed_b=true](%wide, %c)
      %real = convert[dtype=f32](%sums)
      %y = abs(%real)
      return %each, %y
    })");
  EXPECT_THAT(steps_of(module), testing::ElementsAre("convert", "matmul", "matmul"));
  for (const double range : {255, 100000}) {
    EXPECT_TRUE(matches(module, {seeded(DType::kU8, {2, 131, 37}, 1, 0, 256),
                                 seeded(DType::kI32, {2, 37, 21}, 2, -range, range),
                                 seeded(DType::kI32, {18, 37}, 3, -255, 255)}));
  }
}

TEST_F(CpuOperations, ProductsOfFewRowsTakeAnyWidth) {
  for (int trial = 0; trial < 40; ++trial) {
    const Extents a = {between(1, 3), one_of({1, 7, 8, 133})};
    const int64_t n = one_of({1, 7, 23, 64, 1111});
    const bool transposed = trial % 2 == 0;
    Module module;
    Builder builder(module);
    const Value b =
        builder.constant(seeded(DType::kF32, transposed ? Extents{n, a[1]} : Extents{a[1], n}, 1));
    module.outputs = {
        builder.add(op::MatMul{transposed}, {module.add_parameter("a", {DType::kF32, shape_of(a)}), b})};
    ASSERT_TRUE(matches(module, {seeded(DType::kF32, a, 2)}, 1e-5));
  }
}

TEST_F(CpuOperations, ReducesAnyAxesOfEachType) {
  for (int trial = 0; trial < 180; ++trial) {
    const auto kind = static_cast<Reduction>(trial % 6);
    const DType dtype = std::array{DType::kF32, DType::kI32, DType::kI64}[trial / 6 % 3];
    Extents extents = {one_of({1, 3, 40}), one_of({1, 5, 33, 70, 1100}), one_of({1, 1, 3, 9, 1030})};
    while (element_count(extents) > 40000) extents[between(0, 1)] = 2;
    const Extents axes = kind < Reduction::kArgMin && trial % 5 == 0 ? Extents{0, 2} : Extents{between(0, 2)};
    Tensor x = seeded(DType::kI32, extents, trial, -50, 50).converted(dtype);
    // Products of floats would overflow.
    for (int64_t i = 0; kind == Reduction::kProduct && i < x.count(); ++i)
      x.set_int(i, x.int_at(i) < 0 ? -1 : 1);
    x.set_float(between(0, x.count() - 1), NAN);
    Module module;
    module.outputs = {
        Builder(module).reduce(kind, module.add_parameter("x", {dtype, shape_of(extents)}), axes)};
    ASSERT_TRUE(matches(module, {x}));
  }
}

TEST_F(CpuOperations, ASoftmaxWithItsResidualSumIsOneStep) {
  const Module module = parse_module(R"(
    graph<m in 0..5000, n in 0..5000>(%x: f32[m, n], %other: f32[n, m]) {
      %turned = transpose[permutation={1, 0}](%other)
      %sum = add(%x, %turned)
      %top = reduce[kind=max, axes={1}](%sum)
      %tops = broadcast[shape={m, n}](%top)
      %below = sub(%sum, %tops)
      %powers = exp(%below)
      %total = reduce[axes={1}](%powers)
      %totals = broadcast[shape={m, n}](%total)
      %shares = div(%powers, %totals)
      return %shares, %sum, %total
    })");
  EXPECT_THAT(steps_of(module), testing::ElementsAre("reduce"));
  for (const auto& [m, n] : {std::pair(0, 5), {5, 0}, {1, 1}, {2000, 3}, {301, 70}, {7, 4500}})
    EXPECT_TRUE(matches(module, {seeded(DType::kF32, {m, n}, 1), seeded(DType::kF32, {n, m}, 2)}, 1e-6));
}

TEST_F(CpuOperations, ARowFusionMayHoldWhatNoReaderComputes) {
  const Module module = parse_module(R"(
    graph(%x: f32[40, 50]) {
      %top = reduce[kind=max, axes={1}](%x)
      %tops = broadcast[shape={40, 50}](%top)
      %below = sub(%x, %tops)
      %rare = asinh(%below)
      %last = reduce[kind=argmax, axes={1}, last=true](%rare)
      %y = neg(%rare)
      return %y, %last
    })");
  EXPECT_TRUE(matches(module, {seeded(DType::kF32, {40, 50}, 1)}));
}

TEST_F(CpuOperations, IndicesMayComeFromARowFusionThatEndsAfterTheirGather) {
  const Module module = parse_module(R"(
    graph(%x: f32[40, 50], %table: f32[50]) {
      %top = reduce[kind=max, axes={1}](%x)
      %best = reduce[kind=argmax, axes={1}](%x)
      %taken = gather(%table, %best)
      %late = neg(%top)
      return %taken, %late
    })");
  EXPECT_TRUE(matches(module, {seeded(DType::kF32, {40, 50}, 1), seeded(DType::kF32, {50}, 2)}));
}

TEST_F(CpuOperations, AttentionIsOneStepWhateverItsLengths) {
  const Module module = parse_module(R"(
    graph<m in 0..2000, n in 0..2000>(%q: f32[2, m, 3], %k: f32[2, n, 3], %v: f32[2, n, 5], %bias: f32[1, m, 1]) {
      %spread = broadcast[shape={2, m, n}](%bias)
      %y = attention[zeroed=masked](%q, %k, %v, %spread) graph(%products: f32[2, m, n], %added: f32[2, m, n]) {
        %scores = add(%products, %added)
        return %scores
      }
      return %y
    })");
  EXPECT_THAT(steps_of(module), testing::ElementsAre("attention"));
  for (const auto& [m, n] : {std::pair(0, 5), {5, 0}, {1, 9}, {101, 1400}}) {
    const Tensor bias = seeded(DType::kF32, {1, m, 1}, 4);
    if (m > 1) bias.set_float(m - 2, -HUGE_VAL);
    EXPECT_TRUE(matches(module,
                        {seeded(DType::kF32, {2, m, 3}, 1), seeded(DType::kF32, {2, n, 3}, 2),
                         seeded(DType::kF32, {2, n, 5}, 3), bias},
                        1e-5));
  }
}

TEST_F(CpuOperations, ScattersApplyComputedUpdatesInOrder) {
  for (const std::string combine : {"replace", "add", "max"}) {
    const Module module = parse_module(cat(R"(
      graph<n in 0..9000, w in 0..2000>(%x: f32[7, w], %rows: i64[n], %u: f32[n, w]) {
        %updates = neg(%u)
        %y = scatter[combine=)",
                                           combine, R"(](%x, %rows, %updates)
        return %y
      })"));
    EXPECT_THAT(steps_of(module), testing::ElementsAre("scatter"));
    for (const auto& [n, w] : {std::pair(0, 3), {3, 0}, {3000, 1}, {900, 24}, {20, 1500}}) {
      EXPECT_TRUE(matches(module, {seeded(DType::kF32, {7, w}, 1), seeded(DType::kI64, {n}, 2, -7, 7),
                                   seeded(DType::kF32, {n, w}, 3)}));
    }
  }
}

TEST_F(CpuOperations, RanksKeepTheFirstOfEqualKeys) {
  for (const DType dtype : {DType::kF32, DType::kI64, DType::kF64, DType::kI8}) {
    for (const int64_t k : {1, 16, 17, 300, 5000}) {
      const Module module =
          parse_module(cat("graph(%x: ", dtype, "[5000]) {\n%best, %at = topk[k=", k,
                           ", largest=", k % 2 == 0 ? "true" : "false", "](%x)\nreturn %best, %at\n}"));
      const Tensor x = seeded(DType::kI32, {5000}, k, -99, 99).converted(dtype);
      for (const double odd : {double{NAN}, -0.0, HUGE_VAL, -HUGE_VAL}) x.set_float(between(0, 4999), odd);
      ASSERT_TRUE(matches(module, {x}));
    }
  }
}

TEST_F(CpuOperations, GathersColumnsThatAreMostlyNeighbours) {
  const Module module = parse_module(R"(
    graph(%x: f32[70, 30], %at: i64[37]) {
      %y = gather[axis=1](%x, %at)
      return %y
    })");
  Extents columns;
  for (int64_t i = -9; i < 28; ++i) columns.push_back(i == 20 ? 3 : i);
  EXPECT_TRUE(matches(module, {seeded(DType::kF32, {70, 30}, 1), i64(columns)}));
}

TEST_F(CpuOperations, TransposesOfEveryWidthCrossTheirTiles) {
  for (int trial = 0; trial < 60; ++trial) {
    const DType dtype = std::array{DType::kU8, DType::kI16, DType::kF32, DType::kI64}[trial % 4];
    const Extents extents = {one_of({1, 2, 5}), one_of({3, 17, 70}), one_of({2, 4, 67})};
    Extents order = {0, 1, 2};
    for (int64_t turns = between(1, 5); turns > 0; --turns) std::ranges::next_permutation(order);
    Module module;
    Builder builder(module);
    const Value x = module.add_parameter("x", {dtype, shape_of(extents)});
    module.outputs = {builder.transpose(x, order), builder.transpose(builder.apply(Fn::kAdd, {x, x}), order)};
    ASSERT_TRUE(matches(module, {seeded(dtype, extents, trial, 0, 100)}));
  }
}

}  // namespace
}  // namespace dg::test
