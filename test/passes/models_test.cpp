#include <filesystem>
#include <map>

#include "onnx/import.hpp"
#include "onnx/models.hpp"
#include "passes/pipeline.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

namespace fs = std::filesystem;

Module imported(const fs::path& folder) {
  return onnx::import_model(*onnx::load_model(folder / "model.onnx"));
}

int64_t count_of(const Module& module, std::string_view name) {
  return std::ranges::count(module.instructions, name,
                            [](const auto& instruction) { return instruction->op.name(); });
}

TEST(Cases, GiveTheSameResultsWithAndWithoutThePasses) {
  int64_t compared = 0;
  for (const std::string& name : single_module_cases()) {
    const fs::path folder = fs::path("test/cases") / name;
    SCOPED_TRACE(folder);
    Module plain;
    try {
      plain = imported(folder);
    } catch (const onnx::NeedsValue&) {
      continue;  // it is imported in parts, which the API's tests cover
    }
    Module passed = plain.clone();
    optimize(passed);
    for (const std::string& data_set : folders_in(folder)) {
      const Tensors inputs = read_numbered(folder / data_set, "input");
      EXPECT_TRUE(same_tensors(run(passed, inputs), run(plain, inputs), 1e-6)) << data_set;
      ++compared;
    }
  }
  EXPECT_GE(compared, 50);
}

// YOLO's first mask stays, since the best class is sought only among the rows that pass it.
TEST(Spellings, NeedOneSelectionAndGiveTheStoredResults) {
  const std::vector<std::string> names = folders_in("test/spellings");
  ASSERT_GE(names.size(), 23);
  for (const std::string& name : names) {
    SCOPED_TRACE(name);
    const fs::path folder = fs::path("test/spellings") / name;
    Module module = imported(folder);
    optimize(module);
    EXPECT_EQ(count_of(module, "select_topk") + count_of(module, "nonzero"),
              name.starts_with("yolo") ? 2 : 1);
    for (const char* gone : {"topk", "if", "check", "read_size", "locate", "ravel"})
      EXPECT_EQ(count_of(module, gone), 0) << gone;
    for (const auto& instruction : module.instructions) {
      if (instruction->op.name() != "nms") continue;
      EXPECT_EQ(instruction->result().dim(0).interval().max, 10);
    }
    for (const std::string& data_set : folders_in(folder)) {
      const Tensors results = run(module, read_numbered(folder / data_set, "input"));
      EXPECT_TRUE(same_tensors(results, read_numbered(folder / data_set, "output"), 1e-6)) << data_set;
    }
  }
}

TEST(RetinaNet, KeepsOneTransposeOneSelectionAndALimitedNms) {
  Module module = imported("examples/retinanet_shapes");
  optimize(module);
  const std::map<std::string_view, int64_t> expected = {
      {"transpose", 1}, {"select_topk", 1}, {"nms", 1}, {"nonzero", 0}, {"topk", 0}, {"if", 0}, {"check", 0}};
  for (const auto& [name, count] : expected) EXPECT_EQ(count_of(module, name), count) << name;
  EXPECT_EQ(module.outputs[0].dim(0).interval().max, 300);
}

}  // namespace
}  // namespace dg::test
