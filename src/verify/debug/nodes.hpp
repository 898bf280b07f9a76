#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "onnx/graph.hpp"

namespace dg {

// Consecutive nodes; both ends belong to it.
struct NodeRange {
  size_t first = 0;
  size_t last = 0;
};

// The nodes of a model's main graph that lie between its inputs and its outputs, in order. One that reads
// only constants is left out: it goes with whatever reads it.
class NodeList {
 public:
  // A tensor that one of the nodes computes, and that something reads.
  struct Result {
    std::string name;
    size_t node = 0;
    size_t last_reader = 0;   // the size of the list for an output of the model
    bool from_sizes = false;  // it depends on the inputs' shapes, and not on their elements
  };

  // The model must outlive the list.
  explicit NodeList(const onnx::Model& model);

  size_t size() const { return nodes_.size(); }
  const onnx::NodeDef& operator[](size_t position) const { return *nodes_[position]; }
  std::optional<size_t> position_of(const Origin& origin) const;
  Origin origin(size_t position) const { return {nodes_[position]->type, nodes_[position]->name}; }
  // In the order of their nodes.
  const std::vector<Result>& results() const { return results_; }

 private:
  std::vector<const onnx::NodeDef*> nodes_;
  std::vector<Result> results_;
};

// A number below `count` for which `fails` holds, and for whose predecessor it does not. It must hold for
// count - 1, which is not tried. Small numbers are tried first, as those stand for little work.
size_t first_failing(size_t count, const std::function<bool(size_t)>& fails);

}  // namespace dg
