#include <gmock/gmock.h>

#include "base/file.hpp"
#include "onnx/import.hpp"

namespace dg::onnx {
namespace {

TEST(OperatorTable, TheDocsNameEveryOperator) {
  const std::string page = read_file("docs/operators.md");
  for (const std::string& full_name : supported_operators()) {
    const std::string name = full_name.substr(full_name.rfind('.') + 1);
    EXPECT_TRUE(page.find(cat(' ', name, ',')) != std::string::npos ||
                page.find(cat(' ', name, " |")) != std::string::npos)
        << full_name;
  }
}

}  // namespace
}  // namespace dg::onnx
