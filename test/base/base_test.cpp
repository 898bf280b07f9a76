#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <future>
#include <latch>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "base/parallel.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "support/tensors.hpp"

namespace dg {
namespace {

using test::error_of;
using testing::HasSubstr;

TEST(HalfFloats, EveryValueSurvivesAndHalvesRoundToEven) {
  for (uint16_t bits = 0; bits < 0x7bff; ++bits) {
    const float value = f16_to_float(bits);
    ASSERT_EQ(float_to_f16(value), bits);
    ASSERT_EQ(float_to_f16((value + f16_to_float(bits + 1)) / 2), bits + (bits % 2));
  }
  EXPECT_EQ(f16_to_float(0x3c00), 1);
  EXPECT_EQ(f16_to_float(float_to_f16(-65520)), -INFINITY);
  EXPECT_EQ(bf16_to_float(float_to_bf16(257)), 256);
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(NAN))));
}

TEST(Tensor, ConversionsSaturateFloatsAndWrapIntegers) {
  EXPECT_EQ(test::f32({-1.9, 300, NAN, -1e30}).converted(DType::kI8).ints(), (Extents{-1, 127, 0, -128}));
  EXPECT_EQ(test::i64({257, -1}).converted(DType::kU8).ints(), (Extents{1, 255}));
  EXPECT_EQ(to_string(test::i64({-1}).converted(DType::kU64)), "u64[1]{18446744073709551615}");
}

TEST(Tensor, RefusesImpossibleShapes) {
  EXPECT_THAT(error_of([] { Tensor(DType::kF32, {1LL << 40, 1LL << 40}); }), HasSubstr("too many elements"));
  EXPECT_THAT(error_of([] { Tensor(DType::kF32, {2, -1}); }), HasSubstr("negative"));
}

TEST(Switches, AnswerToBothPrefixes) {
  setenv("MIGRAPHX_DISABLE_PASSES", "a,b", 1);
  EXPECT_THAT(switch_list("DISABLE_PASSES"), testing::ElementsAre("a", "b"));
  EXPECT_THAT(code_switches(), HasSubstr("DISABLE_PASSES=a,b"));
  {
    const ScopedSwitch none("DISABLE_PASSES", "");
    EXPECT_FALSE(switch_on("DISABLE_PASSES"));
  }
  setenv("DYNAGRAPH_DISABLE_PASSES", "c", 1);
  EXPECT_EQ(switch_text("DISABLE_PASSES"), "c");
  unsetenv("DYNAGRAPH_DISABLE_PASSES");
  unsetenv("MIGRAPHX_DISABLE_PASSES");
}

TEST(Switches, AScopeCoversItsThreadAndItsWorkersAlone) {
  const auto read = [] { return switch_text("FORCE_SOLVERS"); };
  const ScopedSwitch forced("FORCE_SOLVERS", "ours");
  EXPECT_EQ(std::async(std::launch::async, read).get(), "");
  std::latch all_started(3);
  run_in_parallel(3, 3, [&](size_t /*job*/) {
    all_started.arrive_and_wait();
    EXPECT_EQ(read(), "ours");
  });
  const StopScope stoppable([] { return false; });
  EXPECT_EQ(run_detachable(read), "ours");
}

TEST(Files, ErrorsNameThePathAndTheReason) {
  const std::string path = testing::TempDir() + "dynagraph file é";
  write_file(path, "first");
  write_file(path, "second");
  EXPECT_EQ(read_file(path), "second");
  EXPECT_EQ(error_of([&] { write_file(path + "/inside", ""); }),
            "cannot write '" + path + "/inside': Not a directory");
  std::filesystem::remove(path);
  EXPECT_EQ(error_of([&] { read_file(path); }), "cannot read '" + path + "': No such file or directory");
}

TEST(Files, AReplacedFileKeepsItsPermissions) {
  const std::string path = testing::TempDir() + "dynagraph private file";
  const auto own = std::filesystem::perms::owner_read | std::filesystem::perms::owner_write;
  write_file(path, "first");
  std::filesystem::permissions(path, own);
  write_file(path, "second");
  EXPECT_EQ(std::filesystem::status(path).permissions(), own);
  std::filesystem::remove(path);
}

TEST(Log, ABadLevelIsAnErrorOnlyWhenItIsChecked) {
  const ScopedSwitch level("LOG_LEVEL", "loud");
  EXPECT_TRUE(log_enabled(LogLevel::kWarn));
  EXPECT_FALSE(log_enabled(LogLevel::kInfo));
  EXPECT_THAT(error_of(check_log_level), HasSubstr("the log level 'loud' is not one of"));
}

TEST(Text, IgnoresTheLocaleOfTheHostProgram) {
  struct Grouping : std::numpunct<char> {
    std::string do_grouping() const override { return "\3"; }
    char do_decimal_point() const override { return ','; }
  };
  const std::locale before = std::locale::global(std::locale(std::locale(), new Grouping));
  const std::string text = cat(1024, ' ', 0.5, ' ', Extents{2048});
  std::locale::global(before);
  EXPECT_EQ(text, "1024 0.5 [2048]");
}

TEST(Parallel, RethrowsTheFirstFailure) {
  const auto job = [](size_t number) {
    if (number >= 3) throw InputError() << "job " << number;
  };
  EXPECT_EQ(error_of([&] { run_in_parallel(10, 4, job); }), "job 3");
}

TEST(Text, FindsTheNearestWord) {
  const std::vector<std::string> flags = {"--batch", "--input-dim"};
  EXPECT_EQ(nearest_word("--input-dims", flags), "--input-dim");
  EXPECT_EQ(nearest_word("colour", flags), "");
}

}  // namespace
}  // namespace dg
