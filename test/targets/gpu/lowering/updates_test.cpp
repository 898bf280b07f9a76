#include <gmock/gmock.h>

#include "ir/text.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"

namespace dg::gpu {
namespace {

// One token of a decoder: a row joins the cache, and the rows so far are summed. `summed` is the cache before
// or after.
std::string decoder(const std::string& summed) {
  return R"(graph(%cache: f32[50000, 8], %row: f32[1, 8], %at: i64[1]) {
    %filled = scatter(%cache, %at, %row)
    read_size[low=0, high=49999](%at) defines n
    %used = slice[count=n + 1]()" +
         summed + R"()
    %sum = reduce[axes={0}](%used)
    return %filled, %sum })";
}

class Updates : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "this machine has no GPU";
    target_ = make_target(GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam()));
  }

  // Returns the figures of the last token.
  RunStats decode(const std::string& text, bool in_place) const {
    const std::unique_ptr<Context> context = target_->compile(parse_module(text), {})->make_context();
    Tensor expected = test::seeded(DType::kF32, {50000, 8}, 0, 0, 1), cache = target_->to_target(expected);
    for (int64_t token = 0; token < 3; ++token) {
      const Tensor row = test::seeded(DType::kF32, {1, 8}, token + 1, 0, 1), at = test::i64({token});
      const test::Tensors wanted = test::run(text, {expected, row, at});
      RunOptions options;
      if (in_place) options.outputs[0] = cache;
      test::Tensors results = context->run(test::Tensors{cache, row, at}, options);
      EXPECT_TRUE(context->fills_outputs());
      if (in_place) {
        EXPECT_EQ(results[0].data(), cache.data());
      }
      cache = target_->to_target(results[0]);
      results[0] = target_->to_host(cache);
      EXPECT_TRUE(test::same_tensors(results, wanted, 1e-6));
      expected = wanted[0];
    }
    return context->stats();
  }

  std::shared_ptr<Target> target_;
};

TEST_P(Updates, ACacheThatIsItsOwnOutputIsNeitherCopiedNorHeldTwice) {
  const RunStats copied = decode(decoder("%filled"), false), in_place = decode(decoder("%filled"), true);
  EXPECT_EQ(in_place.kernel_launches, copied.kernel_launches - 1);
  EXPECT_EQ(in_place.host_syncs, 0);
  EXPECT_LT(in_place.device_bytes, 50000 * 8 * 5);
}

TEST_P(Updates, AMaskMayChooseTheRowThatChanges) {
  const RunStats stats = decode(R"(graph(%cache: f32[50000, 8], %row: f32[1, 8], %at: i64[1]) {
    %places = iota[count=50000]()
    %wanted = broadcast[shape={50000}](%at)
    %is_new = equal(%places, %wanted)
    %column = reshape[shape={50000, 1}](%is_new)
    %mask = broadcast[shape={50000, 8}](%column)
    %rows = broadcast[shape={50000, 8}](%row)
    %filled = where(%mask, %rows, %cache)
    return %filled })",
                                true);
  EXPECT_LT(stats.device_bytes, 50000 * 8 * 5);
}

TEST_P(Updates, AnotherReaderStillSeesTheOldCache) {
  EXPECT_EQ(decode(decoder("%cache"), true).host_syncs, 0);
}

TEST_P(Updates, ACacheOfSeveralHeadsCannotGrowInPlaceAndTakesOneLaunch) {
  const std::string text = R"(graph<b in 0..4, n in 0..64>(%cache: f32[b, 2, n, 8], %row: f32[b, 2, 1, 8]) {
    %grown = concat[axis=2](%cache, %row)
    return %grown })";
  const std::unique_ptr<Context> context = target_->compile(parse_module(text), {})->make_context();
  for (const int64_t batch : {3, 0, 1}) {
    const test::Tensors inputs = {test::seeded(DType::kF32, {batch, 2, 5, 8}, 0, 0, 1),
                                  test::seeded(DType::kF32, {batch, 2, 1, 8}, 1, 0, 1)};
    EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text, inputs), 0));
  }
  EXPECT_EQ(context->stats().kernel_launches, 1);
}

INSTANTIATE_TEST_SUITE_P(On, Updates, testing::Values("gfx1100", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg::gpu
