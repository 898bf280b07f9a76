#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.hpp"
#include "ir/dim_values.hpp"
#include "ir/module.hpp"

namespace dg {

// Sees each instruction's results as the reference evaluation makes them.
using EvalObserver = std::function<void(const Instruction&, std::span<const Tensor>)>;

// What an operator's reference evaluation sees: host tensors at their true size.
class EvalContext {
 public:
  EvalContext(const Instruction& instruction, std::span<const Tensor> inputs, SizeValues& sizes,
              const EvalObserver& observer)
      : instruction(instruction), inputs(inputs), sizes(sizes), observer(observer) {}

  int64_t size(const Dim& dim) const { return sizes.evaluate(dim); }
  // Gives the instruction's symbol of that number its value.
  void define(size_t symbol, int64_t value) { sizes.bind(instruction.symbols[symbol], value); }
  // Allocates the next result, whose symbols must be defined by now.
  Tensor add_result();

  const Instruction& instruction;
  const std::span<const Tensor> inputs;
  SizeValues& sizes;
  const EvalObserver& observer;
  std::vector<Tensor> results;
};

// The reference semantics: plain loops in double and int64. These throw RunError when a check fails.
std::vector<Tensor> evaluate(const Instruction& instruction, std::span<const Tensor> inputs,
                             SizeValues& sizes, const EvalObserver& observer = nullptr);
std::vector<Tensor> evaluate(const Module& module, std::span<const Tensor> inputs, SizeValues& sizes,
                             const EvalObserver& observer = nullptr);

// Gives the module's input sizes their values. Throws InputError if the number of inputs, a type, a rank or
// an extent is not what the module takes.
void bind_inputs(const Module& module, std::span<const Tensor> inputs, SizeValues& sizes);

}  // namespace dg
