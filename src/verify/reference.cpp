#include "verify/reference.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cstring>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/switches.hpp"
#include "engine/port_values.hpp"
#include "onnx/graph.hpp"
#include "onnx/part.hpp"
#include "verify/data_set.hpp"

namespace dg {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kScript =
#include "run_onnxruntime.inc"
    ;

std::vector<std::string> pythons() {
  if (const std::string chosen = switch_text("PYTHON"); !chosen.empty()) return {chosen};
  // A checkout's programs are in build/bin.
  std::error_code unknown;
  const fs::path root = fs::read_symlink("/proc/self/exe", unknown).parent_path().parent_path().parent_path();
  if (unknown || !fs::exists(root / "tools/build.sh", unknown)) return {"python3"};
  return {root / ".venv/bin/python", "python3"};
}

// Python imports from its script's folder, so that has to be a private one.
ProgramResult run_script(const std::string& python, const TemporaryFolder& folder, bool has_model) {
  std::vector<std::string> words = {python, folder.add("run_onnxruntime.py", kScript)};
  if (has_model) words.push_back(folder.path());
  ProgramResult result = run_program(words);
  absl::StripTrailingAsciiWhitespace(&result.output);
  return result;
}

void throw_if_failed(const ProgramResult& result) {
  if (result.succeeded) return;
  DeviceError error;
  error << "onnxruntime, the reference, "
        << (result.signal != 0 ? cat("crashed (", strsignal(result.signal), ")") : "failed")
        << ". That is no verdict on dynagraph; --reference ref does without it";
  if (!result.output.empty()) error << ". It said:\n" << result.output;
  throw error;
}

PortValues run_onnxruntime(const std::string& python, const onnx::Model& model,
                           const std::vector<Tensor>& inputs, const std::vector<std::string>& names) {
  // Inputs are declared as they are given, since the flags may have overridden the model's shapes.
  onnx::Cut cut = {.inputs = onnx::TensorsByName()};
  for (size_t i = 0; i < inputs.size(); ++i) (*cut.inputs)[model.info.inputs[i].name] = inputs[i];
  std::map<std::string, size_t> positions;
  std::vector<Port> ports;
  for (const std::string& name : names) {
    if (!positions.try_emplace(name, cut.outputs.size()).second) continue;
    cut.outputs.push_back({name});
    const auto declared = std::ranges::find(model.info.outputs, name, &onnx::ValueInfo::name);
    ports.push_back({.container = declared == model.info.outputs.end() ? Container() : declared->container});
  }
  const std::shared_ptr<const onnx::Model> part = extract_part(model, cut);
  std::vector<Tensor> used;
  for (const onnx::ValueInfo& input : part->info.inputs) used.push_back(cut.inputs->at(input.name));

  const TemporaryFolder folder;
  save_model(*part, folder.path() / "model.onnx");
  write_numbered_tensors(folder.path(), "input", used);
  throw_if_failed(run_script(python, folder, true));
  const PortValues outputs = read_outputs(folder.path(), ports);
  if (outputs.size() != cut.outputs.size()) throw_if_failed({.output = "nothing, and wrote too few outputs"});
  PortValues values;
  for (const std::string& name : names) values.push_back(outputs[positions[name]]);
  return values;
}

}  // namespace

Reference ref_reference(Recipe recipe) {
  recipe.passes = {};
  return {
      "the ref target", [recipe](const std::vector<Tensor>& inputs, const std::vector<std::string>& names) {
        Recipe asked = recipe;
        asked.import.outputs = names;
        Imported imported = import_recipe(asked);
        const std::vector<Port> ports =
            names.empty() ? signature_of(asked, imported.module).outputs : std::vector<Port>(names.size());
        const auto executable = compile_imported(std::move(imported), asked, open_target("ref"));
        return output_values(ports, executable->make_context()->run(inputs));
      }};
}

std::optional<Reference> onnxruntime_reference(std::shared_ptr<const onnx::Model> model) {
  for (const std::string& python : pythons()) {
    const ProgramResult probe = run_script(python, TemporaryFolder(), false);
    if (!probe.succeeded) {
      log(LogLevel::kInfo, cat("no onnxruntime in ", python, ": ", probe.output));
      continue;
    }
    // Warnings may come before the version.
    return Reference{"onnxruntime " + probe.output.substr(probe.output.rfind('\n') + 1),
                     [python, model = std::move(model)](const std::vector<Tensor>& inputs,
                                                        const std::vector<std::string>& names) {
                       return run_onnxruntime(python, *model, inputs,
                                              names.empty() ? names_of(model->info.outputs) : names);
                     }};
  }
  return std::nullopt;
}

}  // namespace dg
