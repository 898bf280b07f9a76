#pragma once

#include <string>
#include <vector>

#include "ir/module.hpp"

namespace dg {

// What an operator's shape rule sees. A wrong rank, type or attribute is a ModelError at once; a condition
// on sizes goes through `require`, since it may be decided only at run time.
class InferContext {
 public:
  explicit InferContext(const Instruction& instruction) : instruction_(instruction) {}

  size_t input_count() const { return instruction_.inputs.size(); }
  const TensorType& input(size_t position) const;
  const std::vector<Module>& modules() const { return instruction_.modules; }

  void expect(bool holds, std::string_view otherwise) const;
  void expect_inputs(size_t count) const;
  void expect_axis(int64_t axis, int64_t rank) const;
  void expect_dtype(size_t position, DType dtype) const;
  void expect_rank(size_t position, int64_t rank) const;

  void require(const Dim& condition, std::string message, std::vector<Dim> values = {});
  // `what` completes "... differ: 3 and 4".
  void require_equal(const Dim& a, const Dim& b, std::string_view what);
  void require_equal(const Shape& a, const Shape& b, std::string_view what);

  // A symbol that this instruction defines: a count from 0 to `bound`, or any number in `range`.
  Dim new_size(const Dim& bound);
  Dim new_symbol(Interval range, const std::optional<Dim>& bound = std::nullopt);

  std::vector<Dim> symbols;
  std::vector<Requirement> requirements;

 private:
  const Instruction& instruction_;
};

}  // namespace dg
