#include "sources.hpp"

#include <array>
#include <filesystem>
#include <map>

#include "base/error.hpp"
#include "base/protected_files.hpp"
#include "verify/data_set.hpp"

namespace dg::driver {
namespace {

// Both a name and a path may hold "=", so whatever follows one may be the file.
void protect_input_files(const CommandLine& line) {
  for (const std::string& word : line.words("--input")) {
    protect_file(word);
    for (size_t at = word.find('='); at != std::string::npos; at = word.find('=', at + 1))
      protect_file(word.substr(at + 1));
  }
}

void protect_data_sets(const CommandLine& line) {
  if (line.has("--calibration")) {
    for (const std::filesystem::path& folder : find_data_sets(*line.text("--calibration"))) {
      for (const std::filesystem::path& file : numbered_files(folder, "input")) protect_file(file);
    }
  }
  if (!line.has("--data")) return;
  for (const std::filesystem::path& folder : find_data_sets(*line.text("--data"))) {
    for (const std::filesystem::path& file : numbered_files(folder, "input")) protect_file(file);
    // That flag is the way to make a data set's outputs again.
    if (line.has("--save-outputs")) continue;
    for (const std::filesystem::path& file : numbered_files(folder, "output")) protect_file(file);
  }
}

void check_written_files(const CommandLine& line, bool may_replace_program) {
  std::map<std::filesystem::path, std::string_view> writers;
  for (const std::string_view flag : {"--output", "--report", "--trace", "--html"}) {
    if (!line.has(flag)) continue;
    const std::filesystem::path path = *line.text(flag);
    refuse_if_protected(path);
    if (flag != "--output" || !may_replace_program)
      refuse_overwrite(path, std::array{std::filesystem::path(line.file())});
    std::error_code unknown;
    if (std::filesystem::is_other(path, unknown)) continue;
    const auto [earlier, is_new] = writers.emplace(
        std::filesystem::weakly_canonical(std::filesystem::absolute(path, unknown), unknown), flag);
    if (!is_new && !unknown) throw InputError() << earlier->second << " and " << flag << " name one file";
  }
}

}  // namespace

void protect_sources(const CommandLine& line, const onnx::Model& model) {
  for (const std::filesystem::path& file : onnx::info(model).files) protect_file(file);
  protect_input_files(line);
  protect_data_sets(line);
  // A saved program is none of the model's files. Saving it again in place loses nothing.
  const bool saves_program = line.has("--output") && !line.has("--text") && !line.has("--graphviz");
  check_written_files(line, saves_program);
  if (!saves_program) protect_file(line.file());
}

}  // namespace dg::driver
