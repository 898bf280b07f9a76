#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "onnx/graph.hpp"
#include "onnx/limits.hpp"
#include "onnx/node.hpp"

namespace dg::onnx {

// Thrown when a branch or a loop body cannot be a sub-module, since it needs the contents of one of its own
// values. Whoever made the sub-module then inlines the branch taken, or unrolls the loop.
struct NeedsInlining {};

// Thrown on reaching the value that the whole import was asked for, where that has no name in the main graph.
struct Reached {
  Value value;
};

// A branch or a loop body in the making. It sees outer values only through its parameters.
class SubModule {
 public:
  SubModule() = default;
  SubModule(const SubModule&) = delete;
  SubModule& operator=(const SubModule&) = delete;

  // What stands for a value of the module around this one. Constants and sizes are made again, so that they
  // stay known; anything else becomes a further parameter.
  Value adopt(Value outer);
  // The outer values of those parameters, in order.
  const Values& adopted() const { return adopted_; }
  // Whether none of the sizes uses a symbol that is defined in here.
  bool known_outside(const std::vector<Dim>& sizes) const;
  Module finish(Values outputs);

  Module module;
  Builder builder{module};
  Value trip;  // in a loop's body, the number of the iteration

 private:
  Values adopted_;
  std::unordered_map<Value, Value> inner_;
};

// What all scopes of one import share.
struct ImportState {
  // Counts `count` times `each` nodes. Throws ModelError once there are too many, and in every later call.
  void count_nodes(int64_t count, int64_t each = 1);
  void expect_shallow_sizes(const Instruction& instruction) const;

  const Model& model;
  const ImportOptions& options;
  NodeKeys* node_keys = nullptr;  // null unless they are wanted
  int64_t nodes_left = most_nodes();
  int64_t deepest = most_nesting();
  int64_t deepest_size = most_size_depth();
  Value random_state;  // the main module's parameter, if the options ask for it
};

// One graph being imported: the main one, a function's body, a branch, or a loop's body.
class Scope {
 public:
  Scope(ImportState& state, Builder& builder);
  // A subgraph of `node`. It goes into `sub_module`, or without one, inline. `label` tells it from the node's
  // other scopes.
  Scope(const Node& node, const Graph& graph, const std::string& label, SubModule* sub_module = nullptr);
  // The body of the function that `call` calls.
  Scope(const Node& call, const Function& function);
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  // Imports what the graph's outputs, or `targets`, need.
  std::vector<Datum> run(const std::vector<Datum>& arguments) {
    return run(arguments, names_of(graph_.outputs));
  }
  std::vector<Datum> run(const std::vector<Datum>& arguments, const std::vector<std::string>& targets);

  Builder& builder() const { return builder_; }
  ImportState& state() const { return state_; }
  int64_t opset(const std::string& domain) const;
  // Inside a function: the attribute of that name that the call or the function's defaults give, or null.
  const Attribute* call_attribute(std::string_view name) const;

  Datum lookup(const std::string& name);
  // Null unless that name, which may be empty, is a tensor of a narrow type.
  const NarrowType* narrow_type_of(const std::string& name) const;
  // A value of the scope around this one, as seen from here.
  Value adopt(Value outer) const { return sub_module_ != nullptr ? sub_module_->adopt(outer) : outer; }

  ValueNames value_names() const;

  // What tells one evaluation of this scope from all others: its place in the model, and, as seen from here,
  // the run's random state and then the iteration number of each loop around it.
  const std::string& path() const { return path_; }
  Values counters() const;

  // The contents of the tensor of that name. Throws NeedsValue or NeedsInlining if they depend on data.
  Tensor contents(const std::string& name);
  // The same for any value; `key` must be unique in this scope, and the same in every import.
  Tensor contents(Value value, const std::string& key) const { return contents(value, key, false); }

 private:
  Scope(const Node& node, const Graph& graph, const std::string& label, Builder& builder);

  const Datum& define(const std::string& name, Datum datum);
  Datum find(const std::string& name);
  Tensor contents(Value value, const std::string& key, bool is_own_name) const;
  bool is_captured(const std::string& name) const;
  const Tensor* known_value(const std::string& name) const;
  void import_node(const NodeDef& definition);
  void note_keys(const NodeDef& definition, size_t first_instruction) const;
  Results lower(const Node& node, const NodeDef& definition);

  ImportState& state_;
  Builder& builder_;
  const Graph& graph_;
  Scope* outer_ = nullptr;           // where captured names are found
  SubModule* sub_module_ = nullptr;  // set if its border lies between this scope and `outer_`
  bool inside_sub_module_ = false;   // at any depth
  const Node* call_ = nullptr;       // with `function_`, the innermost call around this scope
  const Function* function_ = nullptr;
  std::string path_;  // makes this scope's names unique in the model
  int64_t depth_ = 0;
  std::unordered_map<std::string, Datum> data_;
};

}  // namespace dg::onnx
