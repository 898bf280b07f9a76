#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/reduction.hpp"

namespace dg {

// Appends instructions to a module. It adds a check for each requirement that it cannot prove, folds small
// constants, turns integer arithmetic on shapes into `sizes`, and leaves out steps that change nothing.
class Builder {
 public:
  // What to do about a requirement that can never hold. An importer rejects the model. A rewrite must not:
  // the instruction may be in a branch that is never taken.
  enum class OnImpossible : uint8_t { kThrow, kCheckAtRunTime };

  explicit Builder(Module& module, OnImpossible on_impossible = OnImpossible::kThrow)
      : module_(module), on_impossible_(on_impossible) {}

  Module& module() const { return module_; }
  // New instructions get these origins.
  Origins origins;

  // For an operator with one result.
  Value add(const Op& op, Values inputs = {});
  // For any operator; it is never folded.
  Instruction& add_instruction(const Op& op, Values inputs = {}, std::vector<Module> modules = {});
  void require(const Dim& condition, std::string message, std::vector<Dim> values = {});

  Value constant(const Tensor& value);
  Value scalar(DType dtype, double value);
  // An i64 vector, and an i64 scalar.
  Value sizes(const std::vector<Dim>& values);
  Value size(const Dim& value);
  Value filled(const TensorType& type, double value);

  // The operands broadcast as in NumPy.
  Value apply(Fn fn, Values operands);
  Value convert(Value x, DType dtype);
  Value reshape(Value x, const Shape& shape);
  Value flatten(Value x) { return reshape(x, {x.count()}); }
  Value transpose(Value x, const Extents& permutation);
  // Adds leading axes if `shape` has more.
  Value broadcast(Value x, const Shape& shape);
  Value slice(Value x, int64_t axis, const Dim& start, const Dim& count, int64_t step = 1);
  Value concat(const Values& parts, int64_t axis);
  Value gather(Value data, Value indices, int64_t axis = 0);
  // The reduced axes stay, with size 1.
  Value reduce(Reduction kind, Value x, Extents axes);

  // The elements of an integer or bool tensor of static shape, as expressions. What cannot be worked out
  // from shapes is read at run time by a `read_size`.
  std::vector<Dim> as_dims(Value x);
  Dim as_dim(Value one_element);

 private:
  std::optional<Value> fold(const Instruction& instruction);
  std::vector<Dim> read_elements(Value x, const Interval& range);

  Module& module_;
  OnImpossible on_impossible_;
  std::unordered_map<Value, std::vector<Dim>> elements_;
  DimSet read_;     // the symbols of its `read_size`s
  DimSet clamped_;  // those read from numbers that may be beyond their range
  int depth_ = 0;   // of as_dims
};

}  // namespace dg
