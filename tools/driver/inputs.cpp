#include "inputs.hpp"

#include <absl/strings/match.h>

#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "engine/generated_inputs.hpp"
#include "engine/generated_sizes.hpp"
#include "onnx/tensor_file.hpp"
#include "size_flags.hpp"
#include "verify/data_set.hpp"

namespace dg::driver {
namespace {

using GivenInputs = std::map<size_t, PortValue>;  // by position

// The input that NAME=FILE gives. Both a name and a path may hold "=", so the longest name that fits is
// taken.
std::optional<size_t> named_input(const std::string& word, const Signature& signature) {
  std::optional<size_t> best;
  for (size_t i = 0; i < signature.input_count(); ++i) {
    const std::string& name = signature.input(i).name;
    if (word.starts_with(name + '=') && (!best || name.size() > signature.input(*best).name.size())) best = i;
  }
  return best;
}

GivenInputs read_given_inputs(const CommandLine& line, const Signature& signature) {
  GivenInputs given;
  for (const std::string& word : line.words("--input")) {
    if (const std::optional<size_t> position = named_input(word, signature)) {
      const Port& port = signature.input(*position);
      given[*position] = onnx::read_value_file(word.substr(port.name.size() + 1), port.container).value;
    } else if (absl::EndsWithIgnoreCase(word, ".npz")) {
      for (const auto& [name, tensor] : onnx::read_tensors(word))
        given[signature.input_position(name)] = tensor;
    } else {
      // This throws, with the nearest name.
      if (const size_t equals = word.rfind('='); equals != std::string::npos)
        signature.input_position(word.substr(0, equals));
      throw InputError() << "--input takes NAME=FILE, not '" << word << "'";
    }
  }
  for (auto& [position, value] : given) {
    if (auto* tensor = std::get_if<Tensor>(&value))
      *tensor = shaped_input(signature.input(position), *tensor);
  }
  return given;
}

bool is_filled(const CommandLine& line, const std::string& name) {
  return std::ranges::count(line.words("--fill0"), name) + std::ranges::count(line.words("--fill1"), name) >
         0;
}

// A generated input agrees with the given ones on the sizes that they share by name.
std::vector<OpenExtents> extents_from_flags(const CommandLine& line, const Signature& signature,
                                            const GivenInputs& given) {
  std::map<size_t, Extents> known;
  for (const auto& [name, extents] : given_shapes(line)) known[signature.input_position(name)] = extents;
  for (const auto& [position, value] : given) {
    if (const auto* tensor = std::get_if<Tensor>(&value)) known[position] = tensor->extents();
  }
  std::map<std::string, int64_t> named;
  for (const auto& [position, extents] : known) {
    const std::vector<Axis> axes = signature.input(position).shape.value_or(std::vector<Axis>());
    for (size_t i = 0; i < std::min(axes.size(), extents.size()); ++i) {
      if (!axes[i].name.empty()) named[axes[i].name] = extents[i];
    }
  }
  const std::optional<int64_t> batch = line.integer("--batch", 0);
  std::vector<OpenExtents> all(signature.input_count());
  for (size_t i = 0; i < all.size(); ++i) {
    const Port& port = signature.input(i);
    const bool keeps_default = i >= signature.inputs.size() && !is_filled(line, port.name);
    if (known.contains(i) || given.contains(i) || keeps_default) {
      all[i].assign(known[i].begin(), known[i].end());
      continue;
    }
    if (!port.shape)
      throw InputError() << "the model gives input '" << port.name << "' no rank; use --input-dim or --input";
    for (const Axis& axis : *port.shape) {
      if (!axis.is_fixed() && batch && !named.contains(axis.name) && axis.nearest(*batch) != *batch) {
        throw InputError() << "--batch " << *batch << " is outside what input '" << port.name << "' takes, "
                           << type_text(port);
      }
      const std::optional<int64_t> wish = named.contains(axis.name) ? named[axis.name] : batch;
      all[i].push_back(wish || axis.is_fixed() ? std::optional(axis.nearest(wish.value_or(0)))
                                               : std::nullopt);
    }
  }
  return all;
}

// --batch stands for every unknown dimension, which is seldom meant for the sides of an image.
bool batch_sets_other_axes(const CommandLine& line, const Program& program, const Port& port) {
  const onnx::ImportOptions& options = program.recipe().import;
  const auto& inputs = onnx::info(*program.recipe().model).inputs;
  const auto declared = std::ranges::find(inputs, port.name, &onnx::ValueInfo::name);
  if (!line.has("--batch") || declared == inputs.end() || !declared->shape) return false;
  if (options.input_sizes.contains(port.name) || given_shapes(line).contains(port.name)) return false;
  return std::ranges::count_if(*declared->shape, [&](const onnx::ValueInfo::Size& size) {
           return !size.value && !options.named_sizes.contains(size.name);
         }) > 1;
}

// Says what sizes were taken for the inputs that are not given, and how to get others.
void note_sizes(const CommandLine& line, const Program& program, const std::vector<OpenExtents>& asked,
                const std::vector<Extents>& extents, const GivenInputs& given, std::string_view title) {
  std::vector<std::string> types;
  std::string advice;
  for (const Port& port : program.signature().inputs) {
    const size_t i = &port - program.signature().inputs.data();
    if (given.contains(i)) continue;
    types.push_back(cat(port.name, ' ', port.dtype, extents[i]));
    if (!advice.empty()) continue;
    const std::string flag = cat("--input-dim @", port.name, ' ', join(extents[i], " "));
    if (std::ranges::count(asked[i], std::optional<int64_t>()) > 0) {
      advice = cat("The model leaves sizes open, so these were chosen. Set others as in ", flag);
    } else if (batch_sets_other_axes(line, program, port)) {
      advice = cat("--batch sets every unknown dimension. Set each as in ", flag);
    }
  }
  if (types.empty() || !log_enabled(LogLevel::kWarn)) return;
  trace(cat(title, ": ", join(types)));
  if (!advice.empty()) trace("  " + advice);
}

// A sequence that is generated has one element.
PortValue as_value_of(const Port& port, Tensor tensor) {
  if (port.container.sequence) return Sequence{std::move(tensor)};
  return tensor;
}

void fill_inputs(const CommandLine& line, const Signature& signature, const std::vector<Extents>& extents,
                 GivenInputs& given) {
  for (const int value : {0, 1}) {
    for (const std::string& name : line.words(cat("--fill", value))) {
      const size_t position = signature.input_position(name);
      const Tensor filled(signature.input(position).dtype, extents[position]);
      for (int64_t i = 0; i < filled.count(); ++i) filled.set_int(i, value);
      if (!given.emplace(position, as_value_of(signature.input(position), filled)).second)
        throw InputError() << "input '" << name << "' is given twice";
    }
  }
}

PortValues inputs_from_flags(const CommandLine& line, const Program& program) {
  const Signature& signature = program.signature();
  GivenInputs given = read_given_inputs(line, signature);
  for (size_t i = 0; line.has("--input") && i < signature.inputs.size(); ++i) {
    const Port& port = signature.inputs[i];
    if (port.container.optional && !is_filled(line, port.name)) given.try_emplace(i);
  }
  const std::vector<OpenExtents> asked = extents_from_flags(line, signature, given);
  std::vector<Extents> extents = choose_sizes(program, asked);
  note_sizes(line, program, asked, extents, given, "Generated inputs");
  fill_inputs(line, signature, extents, given);
  extents.resize(signature.inputs.size());
  PortValues inputs(signature.input_count());
  std::vector<Tensor> generated;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given.contains(i)) {
      inputs[i] = given[i];
    } else if (i < extents.size()) {
      if (generated.empty()) generated = generate_inputs(program, extents);
      inputs[i] = as_value_of(signature.inputs[i], generated[i]);
      if (line.has("--input"))
        log(LogLevel::kWarn, cat("input '", signature.inputs[i].name, "' was not given, so it is random"));
    }
  }
  return inputs;
}

// The given tensors become those that the program reads, in its types.
DataSet prepared(DataSet set, const Program& program) {
  set.call = program.prepare(set.given);
  set.given.resize(program.signature().input_count());
  auto next = set.call.inputs.begin();
  for (PortValue& value : set.given) {
    if (auto* tensor = std::get_if<Tensor>(&value)) *tensor = *next++;
    if (auto* elements = std::get_if<Sequence>(&value)) {
      for (Tensor& element : *elements) element = *next++;
    }
  }
  return set;
}

}  // namespace

std::vector<Extents> planned_extents(const CommandLine& line, const Program& program) {
  const std::vector<OpenExtents> asked = extents_from_flags(line, program.signature(), {});
  std::vector<Extents> extents = choose_sizes(program, asked);
  note_sizes(line, program, asked, extents, {}, "Planned for");
  extents.resize(program.signature().inputs.size());
  return extents;
}

std::vector<std::string> input_types(const Signature& signature, const DataSet& set) {
  std::vector<std::string> types;
  for (size_t i = 0; i < set.given.size(); ++i) {
    if (const auto* tensor = std::get_if<Tensor>(&set.given[i]))
      types.push_back(cat(signature.input(i).name, ' ', tensor->dtype(), tensor->extents()));
  }
  return types;
}

void for_each_data_set(const CommandLine& line, const Program& program,
                       const std::function<void(const DataSet&)>& visit) {
  if (!line.has("--data")) return visit(prepared({.given = inputs_from_flags(line, program)}, program));
  for (const char* other : {"--input", "--fill0", "--fill1"}) line.one_of({"--data", other});
  const std::filesystem::path root = *line.text("--data");
  for (const std::filesystem::path& folder : find_data_sets(root)) {
    DataSet set = {.name = folder == root ? "" : folder.filename().string(), .folder = folder};
    if (!set.name.empty() && !line.has("--mixed")) std::cout << set.name << ":\n";
    try {
      set.given = read_inputs(folder, program.signature());
      set = prepared(set, program);
    } catch (InputError& fault) {
      fault.prepend(folder.string());
      throw;
    }
    visit(set);
  }
}

}  // namespace dg::driver
