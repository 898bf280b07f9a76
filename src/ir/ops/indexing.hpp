#pragma once

#include <array>

#include "ir/op.hpp"

// Operators that take positions from data. Indices are i64. A negative one counts from the end of its axis,
// and one outside the axis fails the run.
namespace dg::op {

// (data, indices) -> data[:axis] + indices[batch:] + data[axis + 1:].
// The first `batch` axes, none of them after `axis`, are shared: each item has its own indices.
struct Gather {
  static constexpr std::string_view kName = "gather";
  static constexpr Form kForm = Form::kIndexed;
  int64_t axis = 0;
  int64_t batch = 0;

  Fields fields() { return {{"axis", &axis}, {"batch", &batch}}; }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

// (coordinates [..., rank of shape]) -> [...]: their row-major offsets into `shape`.
struct Ravel {
  static constexpr std::string_view kName = "ravel";
  static constexpr Form kForm = Form::kIndexed;
  Shape shape;

  Fields fields() { return {{"shape", &shape}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (offsets [...]) -> [..., rank of shape]: the inverse, for offsets that are known to lie inside `shape`.
struct Unravel {
  static constexpr std::string_view kName = "unravel";
  static constexpr Form kForm = Form::kIndexed;
  Shape shape;

  Fields fields() { return {{"shape", &shape}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (indices, of the rank of shape) -> row-major offsets into `shape` of each element's own coordinates, with
// the element in place of that on `axis`. It is the addressing of GatherElements and ScatterElements.
struct Locate {
  static constexpr std::string_view kName = "locate";
  static constexpr Form kForm = Form::kIndexed;
  Shape shape;
  int64_t axis = 0;

  Fields fields() { return {{"shape", &shape}, {"axis", &axis}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (rising i64[n], keys i64[...]) -> for each key, how many of the n are below it. It bisects, so the result
// lies in [0, n] whatever they hold.
struct Search {
  static constexpr std::string_view kName = "search";
  static constexpr Form kForm = Form::kWindow;

  static Fields fields() { return {}; }
  static Types infer(InferContext& context);
  static Traits traits(const Instruction& instruction);
  static void evaluate(EvalContext& context);
};

// (data [n, ...], rows [m], updates [m, ...]) -> data with the updates combined into those rows. Of those
// that replace a row the last stays. A target may combine the others in any order that the sizes and rows
// fix.
struct Scatter {
  static constexpr std::string_view kName = "scatter";
  static constexpr Form kForm = Form::kCollective;
  enum class Combine : uint8_t { kReplace, kAdd, kMul, kMin, kMax };
  static constexpr std::array<std::string_view, 5> kCombineNames = {"replace", "add", "mul", "min", "max"};
  Combine combine = Combine::kReplace;

  Fields fields() { return {{"combine", named(combine, kCombineNames)}}; }
  Types infer(InferContext& context) const;
  Traits traits(const Instruction& instruction) const;
  void evaluate(EvalContext& context) const;
};

}  // namespace dg::op
