#pragma once

#include <functional>
#include <span>
#include <vector>

#include "base/tensor.hpp"
#include "ir/dim_values.hpp"
#include "ir/module.hpp"

// How the host drives `if` and `loop`, whatever runs their sub-modules and wherever the tensors lie.
namespace dg {

// Gives the symbols of an `if` the values of a branch not taken, and returns the number of the one to run.
size_t choose_branch(const Instruction& instruction, SizeValues& sizes);

// MAX_LOOP_ITERATIONS, and what a loop needs of the number of each iteration that it starts.
int64_t most_iterations();
Requirement within_most_iterations(const Dim& number);
// What it needs of the shape of each item that it stacks.
Requirement keeps_shape(const Shape& first, const Shape& later);

struct LoopDriver {
  struct Iteration {
    bool goes_on;
    std::vector<Tensor> results;  // the carried values, then the items to stack
  };

  // Runs the body on its parameters.
  std::function<Iteration(std::span<const Tensor>)> iterate;
  // Lays tensors of one type and shape end to end.
  std::function<Tensor(DType, const Extents&, std::span<const Tensor>)> stack;
};

// Returns the loop's results, and defines its symbols. A loop that exceeds MAX_LOOP_ITERATIONS fails the run.
std::vector<Tensor> drive_loop(const Instruction& instruction, std::span<const Tensor> inputs,
                               SizeValues& sizes, const LoopDriver& driver);

// LoopDriver::stack, for host tensors.
Tensor stack_on_host(DType dtype, const Extents& extents, std::span<const Tensor> items);

}  // namespace dg
