#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace dg {

// A new private folder, removed with its contents when this dies.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  // Returns the file's path.
  std::string add(const std::string& name, std::string_view contents) const;
  const std::filesystem::path& path() const { return path_; }

 private:
  std::filesystem::path path_;
};

struct ProgramResult {
  bool succeeded = false;
  int signal = 0;      // the one that ended it, if any did
  std::string output;  // both streams, or why the program did not start
};

// No shell takes part.
ProgramResult run_program(const std::vector<std::string>& words);

}  // namespace dg
