#include "verify/compare.hpp"

#include "support/tensors.hpp"
#include "verify/noise_floor.hpp"

namespace dg::test {
namespace {

using testing::HasSubstr;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

std::string text_of(const Tensor& actual, const Tensor& expected) {
  return describe(compare(actual, expected, {}), actual, expected);
}

TEST(Compare, OneValueOutOfToleranceFails) {
  EXPECT_TRUE(compare(f32({0.0009, 1000.9}), f32({0, 1000}), {}).passed);
  EXPECT_FALSE(compare(f32({0.0011, 1000}), f32({0, 1000}), {}).passed);
  EXPECT_FALSE(compare(f32({0, 1001.1}), f32({0, 1000}), {}).passed);
  EXPECT_THAT(
      text_of(f32({2, 2}, {1, 2, 3.5, 9}), f32({2, 2}, {1, 2, 3, 4})),
      HasSubstr("2 of 4 values are off, the first at [1, 0] (3.5, expected 3), largest error 5 at [1, 1]"));
}

TEST(Compare, TypesShapesAndIntegersAreExact) {
  EXPECT_FALSE(compare(f32({1, 2}), i64({1, 2}), {}).passed);
  EXPECT_EQ(text_of(f32({1, 2}, {1, 2}), f32({1, 2})), "f32[1, 2], but f32[2] was expected");
  const int64_t large = int64_t{1} << 60;
  EXPECT_FALSE(compare(i64({large + 1}), i64({large}), {.atol = 10, .rtol = 10}).passed);
}

TEST(Compare, NanAndInfinityMatchOnlyThemselves) {
  EXPECT_TRUE(compare(f32({NAN, kInfinity}), f32({NAN, kInfinity}), {}).passed);
  EXPECT_EQ(compare(f32({NAN, 1, -kInfinity}), f32({1, kInfinity, kInfinity}), {}).off, 3);
  EXPECT_THAT(text_of(f32({NAN, 1}), f32({1, 1})), HasSubstr("1 with NaN or infinity on one side only"));
}

TEST(Compare, RmsIsAFurtherLimit) {
  EXPECT_TRUE(compare(f32({1.0005, 1}), f32({1, 1}), {.rms = 1e-3}).passed);
  EXPECT_FALSE(compare(f32({1.0005, 1}), f32({1, 1}), {.rms = 1e-4}).passed);
}

TEST(Compare, EveryOutputCounts) {
  const std::vector<std::string> names = {"first", "second"};
  const Tensors expected = {f32({1}), f32({2})};
  EXPECT_FALSE(compare_outputs(names, Tensors{f32({5}), f32({2})}, expected, {}).passed);
  EXPECT_FALSE(compare_outputs(names, Tensors{f32({1})}, expected, {}).passed);
  const Tensors empty = {f32({}), f32({})};
  EXPECT_THAT(compare_outputs(names, empty, empty, {}).lines.back(), HasSubstr("proves little"));
}

TEST(NoiseFloor, ExcusesOnlyErrorsOfItsOwnSize) {
  const std::vector<std::string> names = {"y"};
  const Tensors plain = {f32({10, 20, 30, 40})};
  const Tensors one_step = {f32({10, 21, 30, 40})};
  const auto passes = [&](const std::vector<double>& actual, const Tensors& optimized, bool excuses = true) {
    return compare_outputs(names, Tensors{f32(actual)}, plain, {}, {plain, optimized, "again", excuses})
        .passed;
  };
  EXPECT_TRUE(passes({11, 20, 29, 40}, one_step));
  EXPECT_FALSE(passes({11, 20, 29, 40}, one_step, false));
  EXPECT_FALSE(passes({11, 20, 29, 40}, plain));
  EXPECT_FALSE(passes({13, 20, 30, 40}, one_step));
  EXPECT_FALSE(passes({12, 22, 32, 42}, one_step));
  EXPECT_FALSE(passes({11, 20, 30, NAN}, one_step));
  EXPECT_FALSE(passes({11, 20, 30}, one_step));
  EXPECT_FALSE(passes({11, 20, 29, 40}, {f32({40, 30, 20, 10})}));
  EXPECT_EQ(compare_outputs(names, plain, plain, {}, {plain, one_step}).floor, 1);
}

}  // namespace
}  // namespace dg::test
