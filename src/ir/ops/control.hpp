#pragma once

#include "ir/module.hpp"

namespace dg::op {

// Two sub-modules, then and otherwise, both take all the inputs and give results of the same types and ranks.
// A size that differs becomes select(condition, ...). The symbols of the branch not taken are 0, or as near
// to it as their range allows.
struct If {
  static constexpr std::string_view kName = "if";
  static constexpr Form kForm = Form::kStructure;
  Dim condition;

  Fields fields() { return {{"condition", &condition}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// (carried..., invariant...) -> (carried..., stacked...), with one sub-module:
//   (iteration i64[], carried..., invariant...) -> (go on bool[], carried..., items to stack...).
// The body runs `trips` times, or until it gives false. A carried size may change between iterations if it is
// one of the body's input sizes. Each item keeps its shape; with no iteration, its unknown sizes are 0.
// Defines a symbol for each result size that cannot be known beforehand.
struct Loop {
  static constexpr std::string_view kName = "loop";
  static constexpr Form kForm = Form::kStructure;
  Dim trips = kUnbounded;
  int64_t carried = 0;

  Fields fields() { return {{"trips", &trips}, {"carried", &carried}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

// Whether a loop's body may end it before its `trips`.
bool may_stop_early(const Module& body);
// Whether the trips of a loop are independent, and so may run side by side.
bool is_map(const Instruction& loop);

// A size that a loop hands from trip to trip.
struct CarriedSize {
  Dim symbol;
  Dim first;
  Dim next;
};

// One for each input size of its body.
std::vector<CarriedSize> carried_sizes(const Instruction& loop);

}  // namespace dg::op
