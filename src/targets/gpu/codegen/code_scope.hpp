#pragma once

#include <functional>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "targets/gpu/plan/kernel_writer.hpp"

namespace dg::gpu {

// One element of a tensor. Both forms are kept, since a view can often pass one of them on as it is; only the
// one that a load uses becomes code.
struct Index {
  Shape coordinates;
  Dim offset;
};

// The elements that one thread computes together, and an expression for each.
using Lanes = std::vector<Index>;
using Names = std::vector<Code>;

Index index_at(const Shape& shape, Shape coordinates);
// Lanes that stay in one row share its coordinates, and so its branches and gathered indices.
Index next_in_row(Index index, int64_t distance);

// The nested blocks of a kernel's body. Indices are Dims over the variables declared here, so the simplifier
// cancels what views do to them and the intervals choose their width. What a block has computed is reused
// until it closes.
class CodeScope {
 public:
  explicit CodeScope(KernelWriter& kernel) : kernel_(kernel), blocks_(1) {}

  KernelWriter& kernel() const { return kernel_; }
  size_t depth() const { return blocks_.size(); }

  void open(const std::string& head);
  void close(const std::string& tail = "}");

  // Writes `body` in a block under that condition; an empty one always holds.
  void when(const Code& condition, const std::function<void()>& body);
  // Declares a lambda that captures by value, and returns its name. `body` gets the names of the parameters,
  // and gives what to return; a procedure returns nothing.
  Code lambda(std::string_view name, const Terms& parameter_types, const Term& result_type,
              const std::function<Code(const Names&)>& body);
  Code procedure(std::string_view name, const Terms& parameter_types,
                 const std::function<void(const Names&)>& body);

  std::string fresh_name(std::string_view prefix) { return cat(prefix, next_name_++); }
  // Declares a constant, and returns its name.
  std::string let(const Term& type, const std::string& value);
  // Declares a variable that starts as 0, or an array of them.
  Code variable(const Term& type, const Extents& extents = {});
  // An index that is known to lie in [0, count).
  Dim index(const std::string& value, const Dim& count);
  // Opens a loop over [0, count).
  Dim open_loop(const Dim& count);
  // Opens a loop that spreads the elements over the grid's first dimension, `width` to a thread.
  Lanes open_grid_loop(const Shape& shape, int64_t width = 1);

  std::string text(const Dim& dim);
  bool is_local(const Dim& symbol) const { return variables_.contains(symbol); }
  Index index_of(const Shape& shape, const Dim& offset);
  // `width` elements in a row, from `offset` on.
  Lanes lanes_at(const Shape& shape, const Dim& offset, int64_t width);

  std::optional<std::string> recall(const Value& value, const Dim& offset) const;
  void remember(const Value& value, const Dim& offset, const std::string& name);
  void remember(const Value& value, const Lanes& lanes, const Names& names);

 private:
  struct Block {
    std::unordered_map<Dim, std::string> dims;
    std::unordered_map<Value, std::unordered_map<Dim, std::string>> elements;
  };

  Dim new_index(const Dim& count);

  KernelWriter& kernel_;
  std::vector<Block> blocks_;
  DimSet variables_;
  std::unordered_map<Dim, Dim> definitions_;  // of variables that are declared when first used
  size_t next_name_ = 0;
};

// How many neighbouring elements a thread of a loop should take, and the blocks that the loop needs.
int64_t loop_width(const TensorType& type);
Dim loop_blocks(const PlanBuilder& plan, const Dim& count, int64_t width = 1);
inline constexpr int kLoopThreads = 256;

}  // namespace dg::gpu
