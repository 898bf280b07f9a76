#pragma once

#include <vector>

#include "ir/module.hpp"
#include "ir/ops/pointwise.hpp"

// Small questions that several rules ask.
namespace dg::rules {

// How many instructions a rule looks back along a chain, so that neither its time nor its stack follows the
// chain's length.
inline constexpr int kFarthestBack = 64;

template <Operator... T>
bool is_one_of(const Instruction& instruction) {
  return (... || (instruction.as<T>() != nullptr));
}

bool is_function(Value value, Fn fn);
inline bool is_elementwise(const Instruction& instruction) {
  return instruction.op.form() == Form::kElementwise;
}

Shape with_axis(Shape shape, int64_t axis, const Dim& size);

Extents with_last_two_swapped(int64_t rank);
Extents inverse_of(const Extents& permutation);
// Element i of the result is items[permutation[i]].
template <class T>
std::vector<T> permuted(const std::vector<T>& items, const Extents& permutation) {
  std::vector<T> result;
  for (const int64_t from : permutation) result.push_back(items[from]);
  return result;
}
// Whether the transposition of this shape moves only axes of size 1.
bool keeps_order(const Shape& shape, const Extents& permutation);

// The input at that position of the instruction behind each value.
Values inputs_of(const Values& values, size_t position);

// The value behind any reshapes: it has the same elements in the same order.
Value before_reshapes(Value value);

}  // namespace dg::rules
