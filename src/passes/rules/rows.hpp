#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "passes/rule.hpp"

namespace dg::rules {

// A tensor seen as a list of rows along one axis.
struct Rows {
  Value value;
  int64_t axis = 0;

  bool operator==(const Rows&) const = default;
};

using Axes = std::vector<int64_t>;
// In place of an axis: the input is alike for all rows.
inline constexpr int64_t kShared = -1;

// The axis of each input that becomes `axis` of the result; empty if the instruction mixes rows.
std::optional<Axes> input_axes(const Instruction& instruction, int64_t axis);
// The same operator for another number of rows.
Op with_rows(const Op& op, int64_t axis, const Dim& count);

// The part of a graph that makes each row of a result from the same row of its leaves, and otherwise only
// from values that are alike for all rows. Picking rows of the leaves is thus the same as picking them of the
// result. No step can fault in one row but not in another.
class RowTrace {
 public:
  // Goes back as far as it can, through the values that `may_enter` allows.
  explicit RowTrace(Rows result, const std::function<bool(Rows)>& may_enter = nullptr);

  const std::vector<Rows>& leaves() const { return leaves_; }
  bool has_step(const std::function<bool(const Instruction&)>& test) const;

  // Builds the steps again for `count` rows, on what `new_leaf` gives for each leaf.
  Value replay(Rewriter& rw, const Dim& count, const std::function<Value(Rows)>& new_leaf) const;
  // The result of a gather from the traced rows. `take` gathers from a leaf, by the indices as one vector.
  Value replay_gather(Rewriter& rw, const Instruction& gather, const std::function<Value(Rows)>& take) const;

 private:
  struct Step {
    Rows result;
    std::vector<int64_t> input_axes;
  };

  void enter(Rows rows, const std::function<bool(Rows)>& may_enter);

  Rows result_;
  std::vector<Rows> seen_;
  std::vector<Rows> leaves_;
  std::vector<Step> steps_;  // each after those it reads
};

}  // namespace dg::rules
