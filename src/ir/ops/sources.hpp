#pragma once

#include <string>
#include <vector>

#include "ir/op.hpp"

// Where values and sizes come from, and checks on sizes.
namespace dg::op {

struct Parameter {
  static constexpr std::string_view kName = "parameter";
  static constexpr Form kForm = Form::kStructure;
  std::string name;
  DType dtype = DType::kF32;
  Shape shape;

  Fields fields() { return {{"name", &name}, {"dtype", &dtype}, {"shape", &shape}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

struct Constant {
  static constexpr std::string_view kName = "constant";
  static constexpr Form kForm = Form::kSource;
  Tensor value;

  Fields fields() { return {{"value", &value}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// A small integer or bool tensor whose elements are expressions.
struct Sizes {
  static constexpr std::string_view kName = "sizes";
  static constexpr Form kForm = Form::kSource;
  std::vector<Dim> values;
  Extents extents;
  DType dtype = DType::kI64;

  Fields fields() { return {{"values", &values}, {"extents", &extents}, {"dtype", &dtype}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// The i64 vector 0, 1, ..., count - 1.
struct Iota {
  static constexpr std::string_view kName = "iota";
  static constexpr Form kForm = Form::kSource;
  Dim count;

  Fields fields() { return {{"count", &count}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// No tensor can have a size beyond this, and sums of such numbers stay far from overflow.
inline constexpr int64_t kLargestSize = int64_t{1} << 47;

// (x) -> no result. Defines a symbol as the one element of an integer or bool tensor, clamped to [low, high].
struct ReadSize {
  static constexpr std::string_view kName = "read_size";
  static constexpr Form kForm = Form::kStructure;
  int64_t low = -kLargestSize;
  int64_t high = kLargestSize;

  Fields fields() { return {{"low", &low}, {"high", &high}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// Fails the run unless the condition holds. Each "{}" in the message stands for one of `values`.
struct Check {
  static constexpr std::string_view kName = "check";
  static constexpr Form kForm = Form::kStructure;
  Dim condition;
  std::string message;
  std::vector<Dim> values;

  Fields fields() { return {{"condition", &condition}, {"message", &message}, {"values", &values}}; }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
