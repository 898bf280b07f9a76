#pragma once

#include <filesystem>
#include <string>

namespace dg::test {

// What make_models.py and make_files.py write.
inline std::filesystem::path generated(const std::string& name) {
  return std::filesystem::path(DG_GENERATED_DATA) / name;
}

}  // namespace dg::test
