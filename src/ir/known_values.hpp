#pragma once

#include <optional>
#include <vector>

#include "ir/module.hpp"
#include "ir/ops/sources.hpp"

// What can be known about a value before the program runs.
namespace dg {

// Integer tensors up to this many elements are tracked as expressions.
inline constexpr int64_t kMostTrackedElements = 64;

// Folding may make a constant of this many elements out of nothing.
inline constexpr int64_t kSmallConstant = 1 << 16;

// Evaluates the instructions behind a value. Empty if it depends on an input or a symbol, if evaluating it
// faults, or if that is much work: many instructions, control flow, or a result that is larger than both
// `most_elements` and the constants that it comes from.
std::optional<Tensor> constant_of(Value value, int64_t most_elements = kSmallConstant);

// The value of every element, if it is one constant, perhaps broadcast or reshaped.
std::optional<double> uniform_value(Value value);

// The elements of a `sizes`, or of a small constant of integers or bools.
std::optional<std::vector<Dim>> tracked_elements(Value value);

// Whether the instruction takes and makes small integer or bool tensors of static shape.
bool is_trackable(const Instruction& instruction);

// The elements of a trackable instruction's result from those of its inputs. Empty where no expression is
// exactly right: the operator has none, or it might overflow or fault.
std::optional<std::vector<Dim>> track(const Instruction& instruction,
                                      const std::vector<std::vector<Dim>>& inputs);

// A `sizes` that gives the same result, if the instruction is trackable and its inputs' elements are known.
std::optional<op::Sizes> as_sizes(const Instruction& instruction);

// A range that holds every element of an integer or bool value.
Interval element_range(Value value);

}  // namespace dg
