#include "verify/reference.hpp"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/log.hpp"
#include "base/process.hpp"
#include "base/switches.hpp"
#include "engine/generated_inputs.hpp"
#include "engine/program.hpp"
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
ProgramResult run_script(const std::string& python, const TemporaryFolder& folder,
                         const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {python, folder.add("run_onnxruntime.py", kScript)};
  words.insert(words.end(), arguments.begin(), arguments.end());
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

// Moves floats up or down by a few units in the last place, as another order of summing would. Whole numbers
// and small tensors stay, since they may be sizes, indices or scales.
Tensor nudged(const Tensor& tensor, uint64_t seed) {
  constexpr int64_t kLeastElements = 16;
  constexpr double kNudge = 0x1p-21;
  if (tensor.dtype() != DType::kF32 || tensor.count() < kLeastElements) return tensor;
  Tensor moved = random_tensor(DType::kF32, tensor.extents(), seed);
  for (int64_t i = 0; i < tensor.count(); ++i) {
    const double value = tensor.float_at(i);
    moved.set_float(i, value == std::floor(value) ? value : value * (1 + (kNudge * moved.float_at(i))));
  }
  return moved;
}

struct RunSettings {
  bool optimized = false;
  std::optional<uint64_t> nudge_seed;
};

PortValues run_onnxruntime(const std::string& python, const onnx::Model& model,
                           const std::vector<Tensor>& inputs, const std::vector<std::string>& names,
                           const RunSettings& settings) {
  // Inputs are declared as they are given, since the flags may have overridden the model's shapes.
  onnx::Cut cut = {.inputs = onnx::TensorsByName()};
  for (size_t i = 0; i < inputs.size(); ++i) (*cut.inputs)[model.info.inputs[i].name] = inputs[i];
  if (const std::optional<uint64_t> seed = settings.nudge_seed) {
    for (auto& [name, input] : *cut.inputs) input = nudged(input, *seed);
    for (const auto& [name, weights] : model.graph.initializers)
      cut.constants[name] = nudged(weights.get(), *seed);
  }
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
  throw_if_failed(run_script(python, folder, {folder.path(), settings.optimized ? "optimized" : "plain"}));
  const PortValues outputs = read_outputs(folder.path(), ports);
  if (outputs.size() != cut.outputs.size()) throw_if_failed({.output = "nothing, and wrote too few outputs"});
  PortValues values;
  for (const std::string& name : names) values.push_back(outputs[positions[name]]);
  return values;
}

std::vector<Rerun> onnxruntime_reruns(const std::string& python,
                                      const std::shared_ptr<const onnx::Model>& model) {
  const auto with = [&](RunSettings settings) {
    return [python, model, settings](const std::vector<Tensor>& inputs) {
      return run_onnxruntime(python, *model, inputs, names_of(model->info.outputs), settings);
    };
  };
  std::vector<Rerun> reruns = {{"with its optimisations", with({.optimized = true})}};
  // Whether a rounding tips early in the model is chance, so one rerun may show far less than the usual
  // noise.
  constexpr uint64_t kNudgedRuns = 4;
  const bool is_quantized = std::ranges::any_of(
      model->graph.nodes, [](const onnx::NodeDef& node) { return node.type.ends_with("QuantizeLinear"); });
  for (uint64_t seed = 0; is_quantized && seed < kNudgedRuns; ++seed)
    reruns.push_back({"with the last bits of its floats changed", with({.nudge_seed = seed})});
  return reruns;
}

}  // namespace

Reference ref_reference(Recipe recipe) {
  recipe.passes = {};
  recipe.quantization.reset();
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

Rerun literal_rerun(Recipe recipe, const std::string& target) {
  const std::string how = cat("in literal ", recipe.quantization->name());
  recipe.passes.half.reset();
  recipe.compile = {.threads = recipe.compile.threads,
                    .switches = {{"DISABLE_PASSES", join(pass_names(), ",")}}};
  const auto program = std::make_shared<Program>(std::move(recipe));
  program->repeat_random_numbers();
  return {how,
          [program, target](const std::vector<Tensor>& inputs) {
            if (!program->is_compiled()) program->compile(open_target(target));
            return program->prepare(PortValues(inputs.begin(), inputs.end())).run();
          },
          "the model"};
}

std::optional<Reference> onnxruntime_reference(const std::shared_ptr<const onnx::Model>& model) {
  for (const std::string& python : pythons()) {
    const ProgramResult probe = run_script(python, TemporaryFolder(), {});
    if (!probe.succeeded) {
      log(LogLevel::kInfo, cat("no onnxruntime in ", python, ": ", probe.output));
      continue;
    }
    // Warnings may come before the version.
    return Reference{
        "onnxruntime " + probe.output.substr(probe.output.rfind('\n') + 1),
        [python, model](const std::vector<Tensor>& inputs, const std::vector<std::string>& names) {
          return run_onnxruntime(python, *model, inputs,
                                 names.empty() ? names_of(model->info.outputs) : names, {});
        },
        onnxruntime_reruns(python, model)};
  }
  return std::nullopt;
}

}  // namespace dg
