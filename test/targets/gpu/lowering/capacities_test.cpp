#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>

#include "base/switches.hpp"
#include "ir/text.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"

namespace dg::gpu {
namespace {

using testing::AllOf;
using testing::HasSubstr;

constexpr const char* kPairs = R"(graph<m in 0..1000000>(%a: bool[m], %b: bool[m]) {
  %in_a = nonzero(%a) defines rows
  %in_b = nonzero(%b) defines columns
  %column = reshape[shape={rows, 1}](%in_a)
  %row = reshape[shape={1, columns}](%in_b)
  %across = broadcast[shape={rows, columns}](%column)
  %down = broadcast[shape={rows, columns}](%row)
  %gaps = sub(%across, %down) from Sub "gaps"
  return %gaps })";

// Two masks of 100,000 with that many true at their fronts.
test::Tensors masks(int64_t rows, int64_t columns) {
  test::Tensors both;
  for (const int64_t count : {rows, columns})
    std::fill_n(both.emplace_back(Tensor::zeros(DType::kBool, {100'000})).data<uint8_t>(), count, 1);
  return both;
}

class Capacity : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "this machine has no GPU";
    device = GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam());
    target = make_target(device);
  }

  void compile(const std::string& text) {
    text_ = text;
    context = target->compile(parse_module(text), {})->make_context();
  }

  // Returns the host's waits.
  int64_t expect_right(const test::Tensors& inputs) const {
    EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text_, inputs)));
    return context->stats().host_syncs;
  }

  std::string error_of(const test::Tensors& inputs) const {
    return test::error_of([&] { context->run(inputs); });
  }

  std::shared_ptr<Device> device;
  std::shared_ptr<Target> target;
  std::unique_ptr<Context> context;

 private:
  std::string text_;
};

TEST_P(Capacity, GrowsOnceAndThenCostsNoWait) {
  compile(kPairs);
  EXPECT_EQ(expect_right(masks(10, 0)), 0);
  EXPECT_EQ(expect_right(masks(300, 200)), 1);
  EXPECT_EQ(expect_right(masks(310, 210)), 0);
  EXPECT_EQ(expect_right(masks(3, 3)), 0);
  EXPECT_LT(context->stats().device_bytes, 4 << 20);
  EXPECT_EQ(context->stats().sizes.at(0).bound, 439);
}

TEST_P(Capacity, ATableOfPairsGetsOneSoonerThanOtherTensors) {
  compile(absl::StrReplaceAll(kPairs, {{"m in 0..1000000", "m in 0..3000"}}));
  test::Tensors inputs = masks(40, 30);
  for (Tensor& mask : inputs) mask = Tensor(DType::kBool, {3000}, mask.data(), Memory::kHost).copy();
  EXPECT_EQ(expect_right(inputs), 0);
  EXPECT_LT(context->stats().device_bytes, 1 << 20);
}

TEST_P(Capacity, OneThatDependsOnAnotherIsLearntNext) {
  compile(R"(graph(%count: i64[], %limit: i64[]) {
    read_size[low=0, high=100000000](%count) defines n
    %numbers = iota[count=n]()
    %mask = less(%numbers, %limit)
    %kept = nonzero(%mask) defines k
    return %kept })");
  const auto sizes = [](int64_t count, int64_t limit) {
    return test::Tensors{test::i64({}, {count}), test::i64({}, {limit})};
  };
  EXPECT_EQ(expect_right(sizes(5000, 300)), 2);
  EXPECT_EQ(expect_right(sizes(4000, 310)), 0);
  EXPECT_EQ(expect_right(sizes(0, 0)), 0);
}

TEST_P(Capacity, ABranchNeedsMemoryOnlyOnceItIsTaken) {
  compile(R"(graph<n in 0..1000000>(%x: i32[n], %flag: bool[]) {
    read_size[low=0, high=1](%flag) defines taken
    %y = if[condition=taken](%x) graph(%a: i32[n]) {
      %row = reshape[shape={1, n}](%a)
      %square = broadcast[shape={n, n}](%row)
      %sums = cumulate(%square)
      %last = reduce[axes={0}](%sums)
      %flat = reshape[shape={n}](%last)
      return %flat
    } graph(%b: i32[n]) { return %b }
    %z = neg(%y)
    return %z })");
  const auto inputs = [](int64_t length, int64_t flag) {
    return test::Tensors{test::seeded(DType::kI32, {length}, 1, 0, 9),
                         Tensor::from_ints(DType::kBool, {}, {flag})};
  };
  EXPECT_EQ(expect_right(inputs(200'000, 0)), 0);
  EXPECT_LT(context->stats().device_bytes, 8 << 20);
  EXPECT_EQ(expect_right(inputs(2100, 1)), 1);
  EXPECT_EQ(expect_right(inputs(9, 1)), 0);
  EXPECT_EQ(expect_right(inputs(200'000, 0)), 0);
}

TEST_P(Capacity, ASizeThatACheckRefusesGetsNoMemory) {
  const ScopedSwitch limit("MEMORY_LIMIT", "3000000");
  compile(R"(graph(%count: i64[]) {
    read_size[low=0, high=100000000](%count) defines n
    check[condition=zero(n % 2), message="{} is odd", values={n}]() from Range "range"
    %numbers = iota[count=n]()
    return %numbers })");
  EXPECT_EQ(error_of({test::i64({}, {99'999'999})}), "Range 'range': 99999999 is odd");
  EXPECT_EQ(expect_right({test::i64({}, {8})}), 0);
}

TEST_P(Capacity, ASecondRunOnTheCallersStreamReadsTheFirstInputs) {
  compile(kPairs);
  const test::Tensors first = masks(300, 200);
  const test::Tensors on_device = {target->to_target(first[0]), target->to_target(first[1])};
  context->start(on_device, {.stream = nullptr});
  const std::unique_ptr<Queue> stream = device->make_queue(std::optional<void*>(nullptr));
  stream->fill({reinterpret_cast<uint64_t>(on_device[0].data()), on_device[0].bytes()}, 0);
  EXPECT_TRUE(test::same_tensors(context->finish(), test::run(kPairs, first)));
}

TEST_P(Capacity, TheLimitRefusesOnlyWhatTrulyNeedsMore) {
  const ScopedSwitch limit("MEMORY_LIMIT", "3000000");
  compile(kPairs);
  const auto run = [&](int64_t rows, int64_t columns) {
    const std::vector<Tensor> results = context->run(masks(rows, columns), {.results = Memory::kDevice});
    EXPECT_EQ(results[0].extents(), (Extents{rows, columns}));
    EXPECT_LE(context->stats().device_bytes, 3'000'000);
  };
  run(10'000, 10);
  run(10, 10'000);
  EXPECT_THAT(test::error_of([&] { run(1000, 1000); }),
              AllOf(HasSubstr("Sub 'gaps', with 1000000 elements of i64"), HasSubstr("memory limit")));
  run(100, 100);
}

INSTANTIATE_TEST_SUITE_P(On, Capacity, testing::Values("gfx90a", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg::gpu
