#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/error.hpp"
#include "ir/module.hpp"
#include "onnx/port_value.hpp"

namespace dg::onnx {

// A parsed file with its weights. It is immutable, and holds no protobuf type that callers could see.
class Model;

// Both throw ModelError or InputError with the cause. External data is sought in `data_folder`, by default
// the model's.
std::shared_ptr<const Model> load_model(const std::filesystem::path& path,
                                        const std::filesystem::path& data_folder = {});
std::shared_ptr<const Model> parse_model(std::string_view bytes, const std::filesystem::path& data_folder);

// The model as one self-contained string, external data included, which `parse_model` reads back.
std::string serialize(const Model& model);

// An input or output as the file declares it.
struct ValueInfo {
  struct Size {
    std::optional<int64_t> value;
    std::string name;  // its dim_param
  };

  std::string name;
  DType dtype = DType::kF32;
  std::optional<std::vector<Size>> shape;  // empty if even the rank is not given
  Container container;                     // in a sequence, the type and shape are those of its elements
};

struct ModelInfo {
  std::vector<ValueInfo> inputs;  // those without an initializer
  std::vector<ValueInfo> outputs;
  std::string producer;
  std::string graph_name;
  std::string domain;
  std::string description;
  int64_t version = 0;
  std::map<std::string, std::string> metadata;
  std::vector<ValueInfo> defaulted_inputs;   // those with an initializer
  std::vector<std::filesystem::path> files;  // that it was read from, external data included
};

const ModelInfo& info(const Model& model);

// The sizes that an input dimension may take; a fixed one has min == max.
struct SizeRange : Interval {
  SizeRange(int64_t least, int64_t most, int64_t usual = 0) : Interval{least, most}, typical(usual) {}

  // The size that kernels are chosen for: the largest of the user's optimals, or 0 if there are none.
  int64_t typical;
};

struct ImportOptions {
  // The input must have that axis, in the model or in `input_sizes`.
  SizeRange range_of(const ValueInfo& input, size_t axis) const;

  std::map<std::string, std::vector<SizeRange>> input_sizes;  // by input name; these win
  std::map<std::string, SizeRange> named_sizes;               // by dim_param
  SizeRange default_size = {0, (int64_t{1} << 31) - 1};       // for every other unknown dimension
  // Dimensions with one name are one size, unless it is among these.
  std::set<std::string> unshared_names;

  // Adds a last parameter, u64[2], for the random operators: the number of the run, and the seed of those
  // that have none. Without it both are 0.
  bool takes_random_state = false;

  // ONNX values to give as the outputs, in place of the graph's own.
  std::vector<std::string> outputs;
  // ONNX values, inputs among them, whose contents are known. See NeedsValue.
  std::map<std::string, Tensor> known_values;
};

// Thrown when a rank or an axis depends on the contents of `value`. The caller computes that value, by an
// import with it as the output, and imports again with it in `known_values`.
class NeedsValue : public ModelError {
 public:
  std::string value;
};

// The names that tensors have in the model's main graph.
using ValueNames = std::unordered_map<Value, std::string>;
// For the instructions that nodes made, in sub-modules too: the node's first output, after the calls and
// subgraphs around it. Unlike a node's name it is unique. It holds until instructions are added to the
// module.
using NodeKeys = std::unordered_map<const Instruction*, std::string>;

// The module's parameters are ModelInfo's inputs, in order; none may be a sequence (see variant.hpp). Each of
// the graph's own outputs that is in a container comes as an OutputHeader says. One ModelError lists all
// unsupported operators.
Module import_model(const Model& model, const ImportOptions& options = {}, ValueNames* value_names = nullptr,
                    NodeKeys* node_keys = nullptr);

bool has_random_operators(const Model& model);
// The names of the nodes that the outputs need, in subgraphs and functions too.
std::vector<std::string> node_names(const Model& model);

// Sorted; those outside the default domain as com.microsoft.Gelu.
std::vector<std::string> supported_operators();

}  // namespace dg::onnx
