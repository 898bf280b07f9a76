#include "onnx/generated.hpp"
#include "onnx/models.hpp"

namespace dg::test {
namespace {

class FaultCase : public testing::TestWithParam<std::string> {};

TEST_P(FaultCase, MatchesOnnxruntime) {
  const size_t needed_values = expect_case_passes("test/cases/" + GetParam());
  EXPECT_EQ(needed_values, GetParam() == "if_branch_ranks" ? 1 : 0);
}

INSTANTIATE_TEST_SUITE_P(Import, FaultCase, testing::ValuesIn(single_module_cases()),
                         [](const auto& info) { return info.param; });

class GeneratedCase : public testing::TestWithParam<std::string> {};

TEST_P(GeneratedCase, MatchesOnnxruntime) {
  const size_t needed_values = expect_case_passes(generated("models/" + GetParam()));
  EXPECT_EQ(needed_values > 0, GetParam().starts_with("staged_"));
}

INSTANTIATE_TEST_SUITE_P(Import, GeneratedCase, testing::ValuesIn(folders_in(generated("models"))),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace dg::test
