#include <filesystem>
#include <map>

#include "base/text.hpp"
#include "onnx/import.hpp"
#include "onnx/tensor_file.hpp"
#include "passes/pipeline.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

namespace fs = std::filesystem;

std::vector<fs::path> folders_in(const fs::path& parent) {
  std::vector<fs::path> folders;
  for (const fs::directory_entry& entry : fs::directory_iterator(parent)) {
    if (entry.is_directory() && !entry.path().filename().string().starts_with("__")) folders.push_back(entry);
  }
  std::ranges::sort(folders);
  return folders;
}

Tensors read_tensors(const fs::path& data_set, const std::string& role) {
  Tensors tensors;
  for (fs::path file; fs::exists(file = data_set / cat(role, "_", tensors.size(), ".pb"));) {
    tensors.push_back(onnx::read_tensor_file(file).tensor);
  }
  return tensors;
}

Module imported(const fs::path& folder) {
  return onnx::import_model(*onnx::load_model(folder / "model.onnx"));
}

int64_t count_of(const Module& module, std::string_view name) {
  return std::ranges::count(module.instructions, name,
                            [](const auto& instruction) { return instruction->op.name(); });
}

TEST(Cases, GiveTheSameResultsWithAndWithoutThePasses) {
  int64_t compared = 0;
  for (const fs::path& folder : folders_in("test/cases")) {
    SCOPED_TRACE(folder);
    Module plain;
    try {
      plain = imported(folder);
    } catch (const onnx::NeedsValue&) {
      continue;  // it is imported in parts, which the API's tests cover
    }
    Module passed = plain.clone();
    optimize(passed);
    for (const fs::path& data_set : folders_in(folder)) {
      const Tensors inputs = read_tensors(data_set, "input");
      EXPECT_TRUE(same_tensors(run(passed, inputs), run(plain, inputs), 1e-6)) << data_set;
      ++compared;
    }
  }
  EXPECT_GE(compared, 50);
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
