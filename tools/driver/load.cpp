#include "load.hpp"

#include <fstream>
#include <future>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/log.hpp"
#include "calibrate.hpp"
#include "engine/saved_program.hpp"
#include "size_flags.hpp"
#include "sources.hpp"
#include "test_model.hpp"
#include "timing.hpp"

namespace dg::driver {
namespace {

bool holds_saved_program(const std::string& path) {
  std::string start(16, '\0');
  // Reading a pipe would use it up.
  std::error_code ignored;
  if (std::filesystem::is_regular_file(path, ignored))
    std::ifstream(path).read(start.data(), std::ssize(start));
  return is_saved_program(start);
}

// An ONNX model comes as a program that was never compiled, and has no release.
SavedProgram read_source(const CommandLine& line) {
  const std::string_view reader = line.one_of({"--onnx", "--migraphx", "--test"});
  const std::string& path = line.file();
  line.require_for("--test", path.empty(), "no file");
  if (reader == "--test") return {.recipe = {.model = onnx::parse_model(test_model(), {})}};
  if (path.empty()) throw InputError() << "give the model's file, or --test";
  if (reader == "--onnx" || (reader.empty() && !holds_saved_program(path) && !path.ends_with(".mxr"))) {
    return {.recipe = {.model = onnx::load_model(path)}};
  }
  const std::string bytes = read_file(path);
  if (!is_saved_program(bytes)) {
    throw InputError() << "'" << path
                       << "' was not saved by dynagraph, which cannot read MIGraphX's own files; "
                       << "compile the ONNX model again";
  }
  return read_saved_program(bytes);
}

Recipe with_load_flags(const CommandLine& line, const SavedProgram& source) {
  protect_sources(line, *source.recipe.model);
  Recipe recipe = source.recipe;
  apply_size_flags(line, !source.release.empty(), recipe.import);
  recipe.trim += line.integer("--trim", 0).value_or(0);
  return recipe;
}

void apply_compile_flags(const CommandLine& line, Recipe& recipe) {
  const std::string_view half = line.one_of({"--fp16", "--bf16"});
  if (!half.empty()) recipe.passes.half = half == "--fp16" ? DType::kF16 : DType::kBF16;
  choose_quantization(line, recipe);
  line.require_for("--keep-fp32", recipe.passes.half || recipe.quantization,
                   "--fp16, --bf16, --int8 or --fp8");
  if (line.has("--keep-fp32")) recipe.passes.keep_fp32 = line.words("--keep-fp32");
  if (line.has("--disable-fast-math")) recipe.compile.fast_math = false;
  if (const auto bytes = line.integer("--memory-limit", 1))
    set_switch(recipe.compile.switches, "MEMORY_LIMIT", cat(*bytes));
  recipe.compile.tf32 |= line.has("--tf32");
  recipe.compile.exhaustive_tune |= line.has("--exhaustive-tune");
  recipe.compile.threads = thread_count(line).value_or(recipe.compile.threads);
}

ChosenTarget default_target(const SavedProgram& source) {
  ChosenTarget chosen = source.target.empty() ? open_target("auto") : source.reopen_target();
  if (log_enabled(LogLevel::kWarn)) trace("Target: " + chosen.target->description());
  return chosen;
}

}  // namespace

std::string target_name(const CommandLine& line) {
  const std::string_view detail = line.one_of({"--arch", "--device"});
  std::string_view flag = line.one_of({"--gpu", "--cpu", "--ref", "--sim"});
  if (flag.empty() && detail.empty()) return "";
  if (flag.empty()) flag = "--gpu";
  line.require_for("--arch", flag == "--gpu" || flag == "--sim", "--gpu or --sim");
  line.require_for("--device", flag == "--gpu", "--gpu");
  if (detail.empty()) return std::string(flag.substr(2));
  return cat(flag.substr(2), ':',
             detail == "--arch" ? *line.text("--arch") : cat(*line.integer("--device", 0)));
}

std::optional<int> thread_count(const CommandLine& line) {
  return line.integer("--threads", 1, CompileOptions::kMostThreads);
}

Program load(const CommandLine& line) { return Program(with_load_flags(line, read_source(line))); }

Program load_and_compile(const CommandLine& line, Report& report) {
  const Stopwatch watch;
  const std::string name = target_name(line);
  // A GPU takes longer to open than a model to read.
  std::future<ChosenTarget> opened;
  if (!name.empty()) opened = std::async(std::launch::async, open_target, name);
  const SavedProgram source = read_source(line);
  Recipe recipe = with_load_flags(line, source);
  apply_compile_flags(line, recipe);
  calibrate(line, recipe);
  Program program(std::move(recipe));
  const ChosenTarget target = opened.valid() ? opened.get() : default_target(source);
  program.compile(target);
  source.note_rebuild(program);
  report.target = target.target->description();
  report.compile_ms = watch.milliseconds();
  return program;
}

}  // namespace dg::driver
