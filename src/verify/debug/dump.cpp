#include "verify/debug/dump.hpp"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>

#include <map>

#include "base/file.hpp"
#include "onnx/tensor_file.hpp"
#include "runtime/statistics.hpp"
#include "verify/debug/nodes.hpp"

namespace dg {
namespace {

// A model may call a value anything, so only its harmless characters go into a file's name.
class FileNames {
 public:
  std::string for_value(const std::string& name) {
    constexpr size_t kLongest = 160;
    std::string stem = name.substr(name.size() - std::min(name.size(), kLongest));
    for (char& letter : stem) {
      if (!absl::ascii_isalnum(letter) && letter != '.' && letter != '-') letter = '_';
    }
    stem.erase(0, stem.find_first_not_of("._-"));
    if (stem.empty()) stem = "value";
    const int uses = ++uses_[absl::AsciiStrToLower(stem)];
    return uses == 1 ? stem + ".npy" : cat(stem, '~', uses, ".npy");
  }

 private:
  std::map<std::string, int> uses_;  // some file systems ignore case
};

std::vector<Tensor> compute_until_fault(const Program& program, const std::vector<Tensor>& inputs,
                                        const NodeList& nodes) {
  std::vector<Tensor> longest;
  const auto fails = [&](size_t last) {
    Recipe recipe = program.recipe();
    for (size_t i = 0; i <= last; ++i) recipe.import.outputs.push_back(nodes.results()[i].name);
    try {
      longest = compile_recipe(recipe, program.target())->make_context()->run(inputs);
      return false;
    } catch (const RunError&) {
      return true;
    }
  };
  const size_t count = nodes.results().size();
  if (count > 0 && fails(count - 1)) first_failing(count, fails);
  return longest;
}

}  // namespace

size_t dump_tensors(const Program& program, const std::vector<Tensor>& inputs,
                    const std::filesystem::path& folder) {
  make_folder(folder);
  const NodeList nodes(*program.recipe().model);
  const std::vector<Tensor> computed = compute_until_fault(program, inputs, nodes);
  FileNames files;
  std::string index = "name\tfile\toperator\ttype\tshape\tmin\tmax\tnans\tinfinities\n";
  const auto add = [&](const std::string& name, const std::string& made_by, const Tensor& tensor) {
    const std::string file = files.for_value(name);
    onnx::write_npy(folder / file, tensor);
    const Statistics found = statistics_of(tensor);
    index += cat(absl::Utf8SafeCEscape(name), '\t', file, '\t', absl::Utf8SafeCEscape(made_by), '\t',
                 tensor.dtype(), '\t', tensor.extents(), '\t', found.min, '\t', found.max, '\t', found.nans,
                 '\t', found.infinities, '\n');
  };
  for (size_t i = 0; i < inputs.size(); ++i) add(program.signature().inputs[i].name, "input", inputs[i]);
  for (size_t i = 0; i < computed.size(); ++i)
    add(nodes.results()[i].name, nodes[nodes.results()[i].node].type, computed[i]);
  write_file(folder / "index.tsv", index);
  return inputs.size() + computed.size();
}

}  // namespace dg
