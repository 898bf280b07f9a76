#include <gmock/gmock.h>

#include "base/switches.hpp"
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
  EXPECT_LE(stats.device_bytes, inputs[0].bytes() + inputs[1].bytes() + (48 * kMebibyte));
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
  EXPECT_EQ(expect_right(text, inputs), 6);
}

TEST_P(Lowered, AChainTooLongForOneKernelIsCut) {
  std::string text = "graph(%v0: f32[9]) {\n";
  for (int i = 0; i < 1000; ++i) text += cat("%v", i + 1, " = ", i % 2 == 0 ? "neg" : "abs", "(%v", i, ")\n");
  EXPECT_EQ(expect_right(text + "return %v1000 }", {test::seeded(DType::kF32, {9}, 6)}), 3);
}

TEST_P(Lowered, SeparateBuffersGiveTheSameResults) {
  const ScopedSwitch separate("GPU_SEPARATE_BUFFERS", "1");
  expect_right(R"(graph(%x: f32[3, 500]) {
    %best, %at = topk[axis=1, k=4](%x)
    %total = reduce[kind=max, axes={1}](%x)
    return %at, %total })",
               {test::seeded(DType::kF32, {3, 500}, 7)});
}

INSTANTIATE_TEST_SUITE_P(Devices, Lowered, testing::Values("gfx90a", "gpu"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace dg::gpu
