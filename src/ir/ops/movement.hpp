#pragma once

#include "ir/module.hpp"

// Operators that move elements by their position alone.
namespace dg::op {

struct Reshape {
  static constexpr std::string_view kName = "reshape";
  static constexpr Form kForm = Form::kView;
  Shape shape;

  Fields fields() { return {{"shape", &shape}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// Axis i of the result is axis permutation[i] of the input.
struct Transpose {
  static constexpr std::string_view kName = "transpose";
  static constexpr Form kForm = Form::kView;
  Extents permutation;

  Fields fields() { return {{"permutation", &permutation}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// The input has the rank of `shape`, and each of its sizes is that of `shape` or 1, perhaps only at run time.
struct Broadcast {
  static constexpr std::string_view kName = "broadcast";
  static constexpr Form kForm = Form::kView;
  Shape shape;

  Fields fields() { return {{"shape", &shape}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// The positions start, start + step, ... of one axis. All `count` of them lie inside it.
struct Slice {
  static constexpr std::string_view kName = "slice";
  static constexpr Form kForm = Form::kView;
  int64_t axis = 0;
  Dim start;
  Dim count;
  int64_t step = 1;

  Fields fields() { return {{"axis", &axis}, {"start", &start}, {"count", &count}, {"step", &step}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

struct Concat {
  static constexpr std::string_view kName = "concat";
  static constexpr Form kForm = Form::kIndexed;
  int64_t axis = 0;

  Fields fields() { return {{"axis", &axis}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// The first value behind it that is no reshape.
Value without_reshapes(Value value);

inline bool is_view(const Op& op) { return op.form() == Form::kView; }

}  // namespace dg::op
