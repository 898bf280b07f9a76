#include "engine/saved_program.hpp"

#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "base/hash.hpp"
#include "engine/version.hpp"

namespace dg {
namespace {

Recipe pick_recipe() { return {.model = onnx::load_model("test/api/pick.onnx")}; }

std::string bytes_of(int64_t number) { return {reinterpret_cast<const char*>(&number), sizeof(number)}; }

// The later of two entries counts. The checksum is made to fit.
std::string with_entry(std::string file, const std::string& name, const std::string& contents) {
  file += bytes_of(std::ssize(name)) + name + bytes_of(std::ssize(contents)) + contents;
  return file.replace(16, 32, digest(file.substr(48)));
}

auto refused_for(const std::string& cause) {
  return testing::ThrowsMessage<InputError>(testing::HasSubstr(cause));
}

TEST(SavedProgram, NumbersOutOfRangeAreRefusedAndUnknownEntriesIgnored) {
  const std::string file = save_program(Program(pick_recipe()));
  const auto reading = [&](const std::string& name, const std::string& contents) {
    return [changed = with_entry(file, name, contents)] { read_saved_program(changed); };
  };
  EXPECT_THAT(reading("trim", bytes_of(INT64_MAX)), refused_for("its 'trim' is"));
  EXPECT_THAT(reading("threads", bytes_of(-1)), refused_for("its 'threads' is -1"));
  EXPECT_THAT(reading("default_size", bytes_of(0) + bytes_of(INT64_MAX)), refused_for("not a range"));
  EXPECT_THAT(reading("input_sizes/values", ""), refused_for("has 1 dimensions, but 0"));
  EXPECT_EQ(read_saved_program(with_entry(file, "later", "anything")).release, version());
}

TEST(SavedProgram, ARangeMustBeFiniteAndHoldZero) {
  const std::string file = with_entry(save_program(Program(pick_recipe())), "int8", "");
  const auto read_high = [&](ValueRange range) {
    const std::string changed = with_entry(file, "range/y/layer0", bytes_of(std::bit_cast<int64_t>(range)));
    return read_saved_program(changed).recipe.quantization->ranges.at("y/layer0").high;
  };
  EXPECT_EQ(read_high({-1, 2}), 2);
  for (const ValueRange range : {ValueRange{1, 2}, {-2, -1}, {NAN, 1}, {0, INFINITY}})
    EXPECT_THAT([&] { read_high(range); }, refused_for("the range of 'y/layer0'"));
}

TEST(SavedProgram, ATrimIsSavedAsANameThatAnyReleaseCanFind) {
  Recipe recipe = pick_recipe();
  recipe.trim = 1;
  const std::string file = save_program(Program(recipe));
  const Recipe read = read_saved_program(with_entry(file, "release", "0.0.1")).recipe;
  EXPECT_EQ(read.trim, 0);
  ASSERT_EQ(read.cut.size(), 1);
  EXPECT_EQ(Program(read).text(), Program(recipe).text());
}

TEST(SavedProgram, KeepsTheOptionsOfTheLastCompileThatSucceeded) {
  Program program(pick_recipe());
  program.compile(open_target("ref"), {.tf32 = true}, Memory::kDevice);
  EXPECT_THROW(program.compile(open_target("cpu"), {.threads = -1}, Memory::kHost), Error);
  const Recipe recipe = read_saved_program(save_program(program)).recipe;
  EXPECT_TRUE(recipe.compile.tf32);
  EXPECT_EQ(recipe.results, Memory::kDevice);
}

}  // namespace
}  // namespace dg
