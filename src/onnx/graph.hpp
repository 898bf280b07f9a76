#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <unordered_map>
#include <variant>
#include <vector>

#include "onnx/import.hpp"

// The contents of an ONNX file, free of protobuf.
namespace dg::onnx {

struct NarrowType;

// The element type with that code in ONNX. Throws ModelError for one that the IR lacks.
DType dtype_of_code(int64_t code);
std::optional<DType> find_dtype(int64_t code);
int code_of(DType dtype);

// A tensor that is decoded or read when it is first needed. Copies share the result.
class StoredTensor {
 public:
  explicit StoredTensor(std::function<Tensor()> load, const NarrowType* narrow = nullptr);
  const Tensor& get() const;
  // Set if the tensor has this type's carrier in its place.
  const NarrowType* narrow() const { return narrow_; }

 private:
  struct State {
    std::function<Tensor()> load;
    std::mutex mutex;
    std::optional<Tensor> tensor;
  };

  std::shared_ptr<State> state_;
  const NarrowType* narrow_;
};

struct Graph;

struct Attribute {
  std::string name;
  std::string reference;  // in a function: the caller's attribute that it stands for
  std::variant<std::monostate, int64_t, double, std::string, Extents, std::vector<double>,
               std::vector<std::string>, StoredTensor, std::shared_ptr<const Graph>>
      value;

  // Null unless it holds one.
  const Graph* graph() const;
};

struct NodeDef {
  std::string name;  // that of its first output if the file gives none
  std::string type;
  std::string domain;  // empty for the default one
  std::string overload;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  // As Relu, or com.microsoft.Gelu.
  std::string operator_name() const { return domain.empty() ? type : domain + '.' + type; }
  std::string place() const { return type + " '" + name + "'"; }
  // The names that it reads: its inputs, and what its subgraphs capture.
  std::vector<std::string_view> uses() const;
};

struct Graph {
  std::vector<ValueInfo> inputs;  // those without an initializer
  std::vector<ValueInfo> outputs;
  std::unordered_map<std::string, StoredTensor> initializers;
  std::vector<NodeDef> nodes;
  std::vector<std::string> captures;  // the names that it reads from the graphs around it
};

// Puts each node after those it reads from, and finds the captures. Subgraphs must be linked already. Throws
// ModelError on a cycle or a name that is defined twice.
void link(Graph& graph);
// Throws ModelError, naming the reader, if a graph that has none around it captures a name.
void expect_closed(const Graph& graph);
// The nodes that `targets` depend on, in order. What `is_given` need not be computed.
std::vector<const NodeDef*> needed_nodes(const Graph& graph, const std::vector<std::string>& targets,
                                         const std::function<bool(const std::string&)>& is_given);
// Whether an input, an initializer or a node of the graph itself has that name.
bool defines(const Graph& graph, const std::string& name);
std::vector<std::string> names_of(const std::vector<ValueInfo>& values);

// The version of each domain.
using Opsets = std::map<std::string, int64_t>;

struct Function {
  Graph body;
  Opsets opsets;
  std::vector<Attribute> defaults;
};

namespace pb {
class ModelProto;
class NodeProto;
}  // namespace pb

class Model {
 public:
  // The model-local function that the node calls, or null.
  const Function* function_for(const NodeDef& node) const;

  ModelInfo info;
  Graph graph;
  Opsets opsets;
  std::map<std::string, const NarrowType*> narrow_inputs;             // `info` has their carriers
  std::map<std::pair<std::string, std::string>, Function> functions;  // by operator name and overload

  std::shared_ptr<const pb::ModelProto> proto;                    // most weights stay where it holds them
  std::vector<std::shared_ptr<const pb::NodeProto>> added_nodes;  // in a variant's graph, and not in `proto`
  // In the order in which reading `proto` meets them, each with its ExternalTensor::key.
  std::vector<std::pair<std::string, StoredTensor>> external_tensors;
};

}  // namespace dg::onnx
