#include "inputs.hpp"

#include <absl/strings/match.h>

#include <iostream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "engine/generated_inputs.hpp"
#include "onnx/tensor_file.hpp"
#include "size_flags.hpp"
#include "verify/data_set.hpp"

namespace dg::driver {
namespace {

using GivenInputs = std::map<size_t, Tensor>;  // by position

// The input that NAME=FILE gives. Both a name and a path may hold "=", so the longest name that fits is
// taken.
std::optional<size_t> named_input(const std::string& word, const Signature& signature) {
  std::optional<size_t> best;
  for (size_t i = 0; i < signature.inputs.size(); ++i) {
    const std::string& name = signature.inputs[i].name;
    if (word.starts_with(name + '=') && (!best || name.size() > signature.inputs[*best].name.size()))
      best = i;
  }
  return best;
}

GivenInputs read_given_inputs(const CommandLine& line, const Signature& signature) {
  GivenInputs given;
  for (const std::string& word : line.words("--input")) {
    if (const std::optional<size_t> position = named_input(word, signature)) {
      given[*position] =
          onnx::read_tensor_file(word.substr(signature.inputs[*position].name.size() + 1)).tensor;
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
  for (const auto& [position, tensor] : given) check_shape(signature.inputs[position], tensor);
  return given;
}

// A generated input agrees with the given ones on the sizes that they share by name.
std::vector<Extents> choose_extents(const CommandLine& line, const Signature& signature,
                                    const GivenInputs& given) {
  std::map<size_t, Extents> known;
  for (const auto& [name, extents] : given_shapes(line)) known[signature.input_position(name)] = extents;
  for (const auto& [position, tensor] : given) known[position] = tensor.extents();
  std::map<std::string, int64_t> named;
  for (const auto& [position, extents] : known) {
    const std::vector<Axis> axes = signature.inputs[position].shape.value_or(std::vector<Axis>());
    for (size_t i = 0; i < std::min(axes.size(), extents.size()); ++i) {
      if (!axes[i].name.empty()) named[axes[i].name] = extents[i];
    }
  }
  const int64_t batch = line.integer("--batch", 0).value_or(1);
  std::vector<Extents> all(signature.inputs.size());
  for (size_t i = 0; i < all.size(); ++i) {
    const Port& port = signature.inputs[i];
    if (known.contains(i)) {
      all[i] = known[i];
      continue;
    }
    if (!port.shape)
      throw InputError() << "the model gives input '" << port.name << "' no rank; use --input-dim or --input";
    for (const Axis& axis : *port.shape) {
      if (!axis.is_fixed() && line.has("--batch") && !named.contains(axis.name) &&
          axis.nearest(batch) != batch) {
        throw InputError() << "--batch " << batch << " is outside what input '" << port.name << "' takes, "
                           << type_text(port);
      }
      all[i].push_back(axis.nearest(named.contains(axis.name) ? named[axis.name] : batch));
    }
  }
  return all;
}

void fill_inputs(const CommandLine& line, const Signature& signature, const std::vector<Extents>& extents,
                 GivenInputs& given) {
  for (const int value : {0, 1}) {
    for (const std::string& name : line.words(cat("--fill", value))) {
      const size_t position = signature.input_position(name);
      const Tensor filled(signature.inputs[position].dtype, extents[position]);
      for (int64_t i = 0; i < filled.count(); ++i) filled.set_int(i, value);
      if (!given.emplace(position, filled).second)
        throw InputError() << "input '" << name << "' is given twice";
    }
  }
}

std::vector<Tensor> inputs_from_flags(const CommandLine& line, const Program& program) {
  const Signature& signature = program.signature();
  GivenInputs given = read_given_inputs(line, signature);
  const std::vector<Extents> extents = choose_extents(line, signature, given);
  fill_inputs(line, signature, extents, given);
  std::vector<Tensor> inputs =
      given.size() < extents.size() ? generate_inputs(program, extents) : std::vector<Tensor>(extents.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (given.contains(i)) {
      inputs[i] = given[i];
    } else if (line.has("--input")) {
      log(LogLevel::kWarn, cat("input '", signature.inputs[i].name, "' was not given, so it is random"));
    }
  }
  return inputs;
}

}  // namespace

void for_each_data_set(const CommandLine& line, const Program& program,
                       const std::function<void(const DataSet&)>& visit) {
  if (!line.has("--data")) return visit({.inputs = program.conformed(inputs_from_flags(line, program))});
  for (const char* other : {"--input", "--fill0", "--fill1"}) line.one_of({"--data", other});
  const std::filesystem::path root = *line.text("--data");
  for (const std::filesystem::path& folder : find_data_sets(root)) {
    DataSet set = {.name = folder == root ? "" : folder.filename().string(), .folder = folder};
    if (!set.name.empty() && !line.has("--mixed")) std::cout << set.name << ":\n";
    try {
      set.inputs = program.conformed(read_numbered_tensors(folder, "input"));
    } catch (InputError& fault) {
      fault.prepend(folder.string());
      throw;
    }
    visit(set);
  }
}

}  // namespace dg::driver
