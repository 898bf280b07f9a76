#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include <cmath>

#include "base/switches.hpp"
#include "base/text.hpp"
#include "ir/text.hpp"
#include "onnx/import.hpp"
#include "passes/pipeline.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"

namespace dg::gpu {
namespace {

using test::same_tensors;
using test::Tensors;

constexpr size_t kMebibyte = 1 << 20;

// On the simulator as that architecture, or on a real GPU.
class Lowered : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "this machine has no GPU";
    target_ = make_target(GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam()));
  }

  std::unique_ptr<Context> compile(Module module) const {
    return target_->compile(std::move(module), {})->make_context();
  }

  // Returns the number of launches.
  int64_t expect_right(const std::string& text, const Tensors& inputs) const {
    const std::unique_ptr<Context> context = compile(parse_module(text));
    EXPECT_TRUE(same_tensors(context->run(inputs), test::run(text, inputs), 1e-6));
    return context->stats().kernel_launches;
  }

  void expect_same_error(const std::string& text, const Tensors& inputs) const {
    const std::string expected = test::error_of([&] { test::run(text, inputs); });
    EXPECT_NE(expected, "no error");
    EXPECT_EQ(test::error_of([&] { compile(parse_module(text))->run(inputs); }), expected);
  }

 private:
  std::shared_ptr<Target> target_;
};

TEST_P(Lowered, AnIndexBeyondFloat32IsExactAndOnePastTheEndIsAnError) {
  const std::unique_ptr<Context> context = compile(parse_module(R"(graph(%x: f32[23760000], %at: i64[1, 1]) {
    %offset = ravel[shape={23760000}](%at) from GatherND "head/GatherND_7"
    %y = gather(%x, %offset) from GatherND "head/GatherND_7"
    return %y })"));
  const Tensor x = Tensor::zeros(DType::kF32, {23'760'000});
  x.set_float(23'759'999, 7);
  const auto take = [&](int64_t index) { return context->run(Tensors{x, test::i64({1, 1}, {index})}); };
  EXPECT_TRUE(same_tensors(take(23'759'999), {test::f32({7})}));
  EXPECT_EQ(test::error_of([&] { take(23'760'000); }),
            "GatherND 'head/GatherND_7': index 23760000 is outside [-23760000, 23759999], on an axis of size "
            "23760000");
  EXPECT_TRUE(same_tensors(take(23'759'999), {test::f32({7})}));
}

TEST_P(Lowered, RetinaNetsPostProcessingIsAFewLaunchesWithNoWait) {
  const Module plain = onnx::import_model(*onnx::load_model(DG_RETINANET_POST));
  Module fused = plain.clone();
  optimize(fused);
  const std::unique_ptr<Context> context = compile(std::move(fused));
  const Tensor logits = test::seeded(DType::kF32, {1, 120087, 264}, 1, -9, -4);
  for (int64_t i = 0; i < 10'000; ++i)
    logits.set_float(i * 7'654'321 % logits.count(), -2.5 + (5e-4 * static_cast<double>(i)));
  const Tensors inputs = {logits, test::seeded(DType::kF32, {1, 120087, 4}, 2, -0.5, 0.5)};

  const Tensors found = context->run(inputs);
  EXPECT_EQ(found[0].extents(), (Extents{300, 4}));
  EXPECT_TRUE(same_tensors(found, test::run(plain, inputs), 1e-5));
  const RunStats stats = context->stats();
  EXPECT_EQ(stats.host_syncs, 0);
  EXPECT_LE(stats.kernel_launches, 20);
  ASSERT_GE(stats.sizes.size(), 5);
  EXPECT_NE(stats.sizes[0].place, stats.sizes[1].place);
  EXPECT_LE(stats.device_bytes, inputs[0].bytes() + inputs[1].bytes() + (48 * kMebibyte));
}

TEST_P(Lowered, ALoopOverEightyClassesIsAFewLaunches) {
  std::string text = "graph(%boxes: f32[200, 4], %scores: f32[80, 200], %limit: f32[]) {";
  std::vector<std::string> kept;
  for (int number = 0; number < 80; ++number) {
    text += absl::StrReplaceAll(R"(
      %row$ = slice[start=$, count=1](%scores)
      %flat$ = reshape[shape={200}](%row$)
      %mask$ = less(%limit, %flat$)
      %at$ = nonzero(%mask$) defines n$
      %boxes$ = gather(%boxes, %at$)
      %scores$ = gather(%flat$, %at$)
      %box_list$ = reshape[shape={1, n$, 4}](%boxes$)
      %score_list$ = reshape[shape={1, 1, n$}](%scores$)
      %kept$ = nms[per_class=200](%box_list$, %score_list$, %limit))",
                                {{"$", cat(number)}});
    kept.push_back(cat("%kept", number));
  }
  text += cat("\n%all = concat(", join(kept), ") return %all }");
  EXPECT_LE(expect_right(text, {test::seeded(DType::kF32, {200, 4}, 1, 0, 9),
                                test::seeded(DType::kF32, {80, 200}, 2, 0, 0.6),
                                Tensor::from_floats(DType::kF32, {}, {0.5})}),
            10);
}

// Boxes of very different sizes, some empty and some alike, so that most survive and the grid has every
// level.
TEST_P(Lowered, NmsKeepsThousandsOfBoxes) {
  constexpr int64_t kBoxes = 3000;
  const Tensor boxes = test::seeded(DType::kF32, {1, kBoxes, 4}, 1, -300, 300);
  const Tensor sizes = test::seeded(DType::kF32, {kBoxes, 2}, 2, 0, 1);
  for (int64_t i = 0; i < 2 * kBoxes; ++i) {
    const int64_t box = i / 2, corner = (4 * box) + (i % 2);
    if (box % 7 == 6) boxes.set_float(corner, boxes.float_at(corner - 4) + 0.5);
    const double size = box % 50 == 0 ? 0 : std::exp2(1 + (box / 7 % 7) + sizes.float_at(i));
    boxes.set_float(corner + 2, boxes.float_at(corner) + (box % 9 == 0 ? -size : size));
  }
  for (const double limit : {0.5, 0.2, 0.01}) {
    expect_right(
        R"(graph(%boxes: f32[1, 3000, 4], %scores: f32[1, 2, 3000], %limit: f32[]) {
      %kept = nms[per_class=3000](%boxes, %scores, %limit)
      return %kept })",
        {boxes, test::seeded(DType::kF32, {1, 2, kBoxes}, 3), Tensor::from_floats(DType::kF32, {}, {limit})});
  }
}

// Sizes that are new share a recording, whose launches are amended; those that recur get their own.
TEST_P(Lowered, NewAndRecurringSizesMayComeInAnyOrder) {
  std::string text = "graph<n in 0..5000>(%x0: f32[n, 8]) {";
  for (int i = 0; i < 14; ++i)
    text += cat("%t", i, " = cumulate(%x", i, ") %x", i + 1, " = tanh(%t", i, ")\n");
  text += "return %x14 }";
  const std::unique_ptr<Context> context = compile(parse_module(text));
  for (const int64_t rows : {5, 9, 3, 0, 700, 9, 701, 701, 701, 701, 2, 1500, 5, 701, 0, 1}) {
    const Tensors inputs = {test::seeded(DType::kF32, {rows, 8}, rows, 0, 0.01)};
    EXPECT_TRUE(same_tensors(context->run(inputs), test::run(text, inputs), 1e-4)) << rows;
  }
}

TEST_P(Lowered, ScattersByTheSameRowsShareASortAndStoreNoMessages) {
  const std::string text = R"(graph(%x: f32[300, 64], %from: i64[20000], %to: i64[20000]) {
    %first = gather(%x, %from)
    %once = scatter[combine=add](%x, %to, %first)
    %second = gather(%once, %from)
    %twice = scatter[combine=add](%x, %to, %second)
    return %twice })";
  const Tensors inputs = {test::seeded(DType::kI32, {300, 64}, 1, -9, 9).converted(DType::kF32),
                          test::seeded(DType::kI64, {20000}, 2, 0, 299),
                          test::seeded(DType::kI64, {20000}, 3, 0, 299)};
  const std::unique_ptr<Context> context = compile(parse_module(text));
  EXPECT_TRUE(same_tensors(context->run(inputs), test::run(text, inputs)));
  EXPECT_LE(context->stats().kernel_launches, 12);
  EXPECT_LT(context->stats().device_bytes, 3 * kMebibyte);
}

TEST_P(Lowered, ACountIsAwaitedWhicheverMethodFindsIt) {
  const std::string text = R"(graph<m in 1..10000>(%mask: bool[m], %x: f32[m]) {
    %keys, %at = select_topk[limits={5000}](%mask, %x) defines n
    %front = slice[count=min(n, m)](%x)
    %sums = cumulate(%front)
    return %keys, %sums })";
  for (const int64_t length : {100, 101, 102, 103, 9000})
    expect_right(text, {test::seeded(DType::kI32, {length}, 1, 0, 2).converted(DType::kBool),
                        test::seeded(DType::kI32, {length}, 2, -9, 9).converted(DType::kF32)});
}

TEST_P(Lowered, ACheckOnOneCountHidesNoEarlierFaultBehindAnother) {
  expect_same_error(R"(graph(%a: bool[5], %b: bool[5], %x: f32[3]) {
    %in_a = nonzero(%a)
    %y = gather(%x, %in_a) from Gather "first"
    %in_b = nonzero(%b) defines n
    check[condition=zero(n - 2), message="{} is not 2", values={n}]() from Add "second"
    return %y, %in_b })",
                    {Tensor::from_ints(DType::kBool, {5}, {1, 1, 1, 1, 1}),
                     Tensor::from_ints(DType::kBool, {5}, {1, 1, 1, 1, 1}), test::f32({1, 2, 3})});
}

TEST_P(Lowered, AScatteredSumOfNegativeZerosIsNegative) {
  expect_right(
      R"(graph(%x: f32[3], %at: i64[3], %one: f32[]) {
    %sums = scatter[combine=add](%x, %at, %x)
    %signs = div(%one, %sums)
    return %signs })",
      {test::f32({-0.0, -0.0, -0.0}), test::i64({3}, {0, 1, 2}), Tensor::from_floats(DType::kF32, {}, {1})});
}

TEST_P(Lowered, ASampleThatMisleadsChangesNothing) {
  // The best keys lie just where kernels/shortlist.hpp looks, so the floor shuts out all the others.
  constexpr uint64_t kSparsity = 40;
  const Tensor keys = test::seeded(DType::kF32, {100'000}, 3);
  for (uint32_t stratum = 0; stratum < 16; ++stratum) {
    const uint64_t scattered = uint32_t{stratum * 0x9e3779b9U} * kSparsity >> 32;
    keys.set_float(static_cast<int64_t>(4 * ((stratum * kSparsity) + scattered)), 5);
  }
  expect_right("graph(%x: f32[100000]) { %best, %at = topk[k=320](%x) return %best, %at }", {keys});
  // The floor cannot tell equal 64-bit keys apart, so the list overflows.
  expect_right("graph(%x: i64[100000]) { %best, %at = topk[k=9](%x) return %best, %at }",
               {Tensor::zeros(DType::kI64, {100'000})});
}

TEST_P(Lowered, ViewsAndArithmeticAreOneKernel) {
  const std::string text = R"(graph(%x: f32[64, 1024], %y: f32[1, 64]) {
    %turned = transpose[permutation={1, 0}](%x)
    %wide = broadcast[shape={1024, 64}](%y)
    %sum = add(%turned, %wide)
    %gate = sigmoid(%sum)
    %gated = mul(%sum, %gate)
    %odd = slice[start=1, count=512, step=2](%gated)
    return %odd })";
  const Tensors inputs = {test::seeded(DType::kF32, {64, 1024}, 4), test::seeded(DType::kF32, {1, 64}, 5)};
  EXPECT_EQ(expect_right(text, inputs), 1);
  const ScopedSwitch unfused("DISABLE_POINTWISE_FUSION", "1");
  // The transpose and the broadcast share a launch.
  EXPECT_EQ(expect_right(text, inputs), 5);
}

TEST_P(Lowered, AChainTooLongForOneKernelIsCut) {
  std::string text = "graph(%v0: f32[9]) {\n";
  for (int i = 0; i < 1000; ++i) text += cat("%v", i + 1, " = ", i % 2 == 0 ? "neg" : "abs", "(%v", i, ")\n");
  EXPECT_EQ(expect_right(text + "return %v1000 }", {test::seeded(DType::kF32, {9}, 6)}), 3);
}

TEST_P(Lowered, AChainOfViewsAloneIsCutToo) {
  std::string text = "graph(%v0: f32[2, 3]) {\n";
  for (int i = 0; i < 24'000; ++i) {
    text += cat("%v", i + 1, " = ", i % 2 == 0 ? "transpose[permutation={1, 0}]" : "reshape[shape={2, 3}]",
                "(%v", i, ")\n");
  }
  EXPECT_LT(expect_right(text + "return %v24000 }", {test::seeded(DType::kF32, {2, 3}, 6)}), 100);
}

TEST_P(Lowered, AMaskOfSharedConditionsIsNotUnfolded) {
  std::string text = "graph(%m0: bool[4], %keys: f32[4]) {\n";
  for (int i = 0; i < 64; ++i) text += cat("%m", i + 1, " = and(%m", i, ", %m", i, ")\n");
  expect_right(text + "%best, %at = select_topk[limits={2}](%m64, %keys) defines n return %best, %at }",
               {test::bools({1, 0, 1, 1}), test::f32({1, 9, 3, 2})});
}

TEST_P(Lowered, SeparateBuffersGiveTheSameResults) {
  const ScopedSwitch separate("GPU_SEPARATE_BUFFERS", "1");
  expect_right(R"(graph(%x: f32[3, 500]) {
    %best, %at = topk[axis=1, k=4](%x)
    %total = reduce[kind=max, axes={1}](%x)
    return %at, %total })",
               {test::seeded(DType::kF32, {3, 500}, 7)});
}

TEST_P(Lowered, ABranchThatTheHostRulesOutNeedsNoMemory) {
  expect_right(R"(graph<n in 0..2147483647>(%x: f32[n, 1, 1]) {
    %y = if[condition=nonnegative(99 - n)](%x) graph(%a: f32[n, 1, 1]) {
      %cube = broadcast[shape={n, n, n}](%a)
      %sums = cumulate(%cube)
      %most = reduce[kind=max, axes={1, 2}](%sums)
      return %most
    } graph(%b: f32[n, 1, 1]) { return %b }
    return %y })",
               {test::seeded(DType::kF32, {50'000, 1, 1}, 8)});
}

TEST_P(Lowered, ASizeOfABranchNotTakenIsNoDivisorOfZero) {
  const ScopedSwitch as_written("GPU_OPTIMIZE", "0");
  expect_right(R"(graph(%taken: bool[], %k: i64[]) {
    read_size[low=0, high=1](%taken) defines c
    %y = if[condition=c](%k) graph(%a: i64[]) {
      read_size[low=1, high=12](%a) defines n
      %some = iota[count=12 / n]()
      return %some
    } graph(%b: i64[]) {
      %two = iota[count=2]()
      return %two }
    return %y })",
               {Tensor::zeros(DType::kBool, {}), test::i64({}, {3})});
}

TEST_P(Lowered, AFailedCheckDoesNotMakeAnEarlierOneFail) {
  expect_same_error(R"(graph(%k: i64[], %mask: bool[4]) {
    %at = nonzero(%mask) defines n
    read_size[low=0, high=9](%k) defines k
    check[condition=zero(k - 3), message="innocent {}", values={k}]()
    check[condition=zero(n - 2), message="guilty {}", values={n}]()
    %first = slice[count=1](%at)
    read_size[low=0, high=9](%first) defines m
    %both = iota[count=k + m]()
    return %both })",
                    {test::i64({}, {3}), test::bools({1, 1, 1, 0})});
}

TEST_P(Lowered, ABadIndexIsAnErrorEvenIfItsUserIsEmpty) {
  expect_same_error(R"(graph<n in 0..9>(%x: f32[2], %at: i64[], %e: f32[n]) {
    %factor = gather(%x, %at)
    %y = mul(%e, %factor)
    return %y })",
                    {test::f32({1, 2}), test::i64({}, {9}), test::f32({})});
}

TEST_P(Lowered, TheFirstBadIterationOfALoopIsReported) {
  expect_same_error(R"(graph(%x: f32[2], %at: i64[3]) {
    %y = loop[trips=3](%x, %at) graph(%i: i64[], %table: f32[2], %indices: i64[3]) {
      %index = gather(%indices, %i)
      %item = gather(%table, %index)
      %on = constant[value=bool[]{1}]()
      return %on, %item }
    return %y })",
                    {test::f32({1, 2}), test::i64({7, 0, 9})});
}

TEST_P(Lowered, AChecksSizesAreThoseOfItsOwnIteration) {
  expect_right(R"(graph(%start: i64[1], %lengths: i64[3]) {
    %y = loop[trips=3, carried=1](%start, %lengths) graph<m in 0..99>(%i: i64[], %all: i64[m], %given: i64[3]) {
      %length = gather(%given, %i)
      read_size[low=0](%length) defines n
      %steps = iota[count=n]()
      %same = if[condition=nonnegative(n - 1)](%all, %steps) graph(%a: i64[m], %b: i64[n]) {
        check[condition=zero(m - n), message="{} and {}", values={m, n}]()
        %sum = add(%a, %b)
        return %sum
      } graph(%c: i64[m], %d: i64[n]) { return %c }
      %one = constant[value=i64[1]{1}]()
      %longer = concat(%same, %one)
      %on = constant[value=bool[]{1}]()
      return %on, %longer }
    return %y })",
               {test::i64({1}), test::i64({1, 2, 3})});
}

TEST_P(Lowered, ManyConstantsDoNotOverflowAKernelsArguments) {
  std::string text = "graph(%v0: f32[2]) {\n";
  for (int i = 0; i < 300; ++i) {
    text += cat("%m", i, " = constant[value=bool[2]{", i % 2, ", 0}]() %c", i, " = constant[value=f32[2]{", i,
                ", 0.5}]() %v", i + 1, " = where(%m", i, ", %c", i, ", %v", i, ")\n");
  }
  EXPECT_GT(expect_right(text + "return %v300 }", {test::f32({3, 4})}), 1);
}

TEST_P(Lowered, TheMaximumOfNegatedIntegersKeepsEverySign) {
  expect_right("graph(%x: i32[8]) { %y = neg(%x) %most = reduce[kind=max, axes={0}](%y) return %most }",
               {test::i64({3, -3, -10, 12, 6, -9, 0, -2}).converted(DType::kI32)});
}

TEST_P(Lowered, TheLowestIntegerStaysNegativeUnderAbsAndNeg) {
  for (const DType dtype : {DType::kI8, DType::kI32, DType::kI64}) {
    const int64_t lowest = lowest_integer(dtype);
    const std::string text = absl::StrReplaceAll(R"(graph(%x: T[6]) {
      %last = constant[value=T[]{-1}]()
      %size = abs(%x)
      %negated = neg(%x)
      %small = less_equal(%size, %last)
      %below = less_equal(%negated, %last)
      %twice = add(%size, %size)
      %chosen = where(%small, %twice, %size)
      %most = max(%size, %last)
      %wide = convert[dtype=f64](%size)
      %at = nonzero(%small)
      return %small, %below, %chosen, %most, %wide, %at })",
                                                 {{"T[", cat(dtype, '[')}});
    expect_right(text, {Tensor::from_ints(dtype, {6}, {lowest, lowest + 1, -1, 0, 5, -(lowest + 1)})});
  }
}

TEST_P(Lowered, ASizeThatOverflowsInABranchNotTakenDoesNoHarm) {
  const ScopedSwitch traps("SIM_UBSAN", "1");
  const std::unique_ptr<Context> context = compile(parse_module(R"(graph(%a: i64[], %b: i64[]) {
    read_size[low=1, high=1099511627776](%a) defines a
    read_size[low=1, high=1099511627776](%b) defines b
    %y = sizes[values={select(nonnegative(9 - a), 100 / (a * b) + 3 * min(a * b, 50), -1)}]()
    return %y })"));
  const auto of = [&](int64_t a, int64_t b) {
    return context->run(Tensors{test::i64({}, {a}), test::i64({}, {b})})[0].int_at(0);
  };
  EXPECT_EQ(of(2, 5), 40);
  EXPECT_EQ(of(int64_t{1} << 32, int64_t{1} << 32), -1);
  EXPECT_EQ(of((int64_t{1} << 32) + 1, (int64_t{3} << 30) + 7), -1);
}

TEST_P(Lowered, ALongStridedMaskIsCountedExactly) {
  expect_right(R"(graph(%x: i8[98376]) {
    %thirds = slice[start=2, count=32792, step=3](%x)
    %one = constant[value=i8[]{1}]()
    %mask = less(%one, %thirds)
    %at = nonzero(%mask)
    return %at })",
               {test::seeded(DType::kI8, {98376}, 9, -4, 5)});
}

TEST_P(Lowered, AHostInputOfSeveralPiecesArrivesWhole) {
  const std::string text = R"(graph<n in 0..6000000>(%x: u8[n]) {
    %y = add(%x, %x)
    return %y })";
  for (const int64_t bytes : {1025, (5 << 20) + 37})
    expect_right(text, {test::seeded(DType::kU8, {bytes}, 1)});
}

std::string long_row_source(const std::string& architecture, const std::string& length) {
  Module module = parse_module(absl::StrReplaceAll(R"(graph<n in 1..50257>(%x: f32[3, @], %unused: f32[n]) {
    %powers = exp(%x)
    %total = reduce[axes={1}](%powers)
    %totals = broadcast[shape={3, @}](%total)
    %y = div(%powers, %totals)
    return %y })",
                                                   {{"@", length}}));
  const ScopedSwitch dump("GPU_DUMP_SRC", "1");
  testing::internal::CaptureStderr();
  make_target(open_simulator(architecture))->compile(std::move(module), {});
  return testing::internal::GetCapturedStderr();
}

TEST(LongRows, TakeAClusterWhereThereIsOneAndTheirLengthIsFixed) {
  const auto has_cluster = testing::HasSubstr("#define DG_CLUSTER 8");
  EXPECT_THAT(long_row_source("sm_90", "50257"), has_cluster);
  EXPECT_THAT(long_row_source("sm_90", "n"), testing::Not(has_cluster));
  EXPECT_THAT(long_row_source("sm_80", "50257"), testing::Not(has_cluster));
}

TEST(LikeKernels, CompileOnce) {
  const auto compiled = [](int layers) {
    std::string text = "graph<n in 0..99>(%v0: f32[n, 32]) {\n";
    for (int i = 0; i < layers; ++i) {
      text += absl::StrReplaceAll(R"(
        %w# = constant[value=$W]()
        %sums# = matmul[transposed_b=true](%v#, %w#)
        %most# = reduce[kind=max, axes={1}](%sums#)
        %wide# = broadcast[shape={n, 32}](%most#)
        $Y = sub(%sums#, %wide#))",
                                  {{"#", cat(i)},
                                   {"$W", to_string(test::seeded(DType::kF32, {32, 32}, i), kUnbounded)},
                                   {"$Y", cat("%v", i + 1)}});
    }
    return make_target(open_simulator())->compile(parse_module(cat(text, " return %v", layers, " }")), {});
  };
  const auto three = compiled(3), six = compiled(6);
  EXPECT_EQ(six->steps().size(), three->steps().size() + 6);
  EXPECT_EQ(six->artifacts().size(), three->artifacts().size());
}

INSTANTIATE_TEST_SUITE_P(Devices, Lowered, testing::Values("gfx90a", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace dg::gpu
