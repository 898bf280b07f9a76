#pragma once

#include <optional>
#include <string>

#include "ir/module.hpp"

namespace dg::gpu {

// What solvers need to know of the work between a contraction's sums and its fusion's result.
struct Epilogue {
  enum class Activation : uint8_t { kNone, kRelu, kSigmoid, kSilu };

  Value result;
  // A parameter of the region that is added straight to the sums, and the value that this gives.
  Value residual;
  Value with_residual;
  // A parameter with an element for each sum, however it is used.
  Value streamed;
  // The slices that take the first and the second of each pair of sums, if it is a gate.
  Values halves;
  // Set if all that it does is activation(sums + residual), in the result's type: a library can do that.
  std::optional<Activation> activation;
  int64_t operations = 0;
  int64_t loads = 0;  // of other tensors
  std::string text;   // as "add max to_f16"

  int64_t sums_per_result() const { return halves.empty() ? 1 : 2; }
};

Epilogue epilogue_of(const Instruction& fusion);

}  // namespace dg::gpu
