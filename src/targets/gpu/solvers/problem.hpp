#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/module.hpp"
#include "ir/ops/contraction.hpp"
#include "runtime/backend.hpp"

namespace dg::gpu {

inline constexpr int64_t kMostSmallOffset = int64_t{1} << 30;

// A convolution or a matrix product in one form: result[row, filter] is a sum over taps x channels. A matrix
// product, and a convolution that reads each pixel once, have no axes.
struct Problem {
  struct Axis {
    Dim input, output, taps;
    int64_t stride = 1, dilation = 1;
    Dim pad;
  };

  const Instruction* instruction = nullptr;
  DType dtype = DType::kF32;
  DType result_dtype = DType::kF32;
  DType bias_dtype = DType::kF32;
  Epilogue epilogue;

  Dim instances = 1;  // of a matrix product, each with a second operand of its own
  Dim batch;
  int64_t groups = 1;
  Dim channels;  // of one group
  Dim filters;   // of one group
  std::vector<Axis> axes;
  bool transposed = false;
  bool filters_last = false;  // the weights lie as [depth, filters]

  // The operands that are constants.
  std::optional<Tensor> weights;
  std::optional<Tensor> bias;
  // The host knows its sizes, and that it runs.
  bool host_driven = false;
  // Values for its symbols, at which solvers are compared.
  SizeValues typical;

  Dim rows() const;  // of one instance
  Dim taps() const;
  Dim depth() const { return taps() * channels; }
  Dim results() const { return instances * rows() * groups * filters; }
  double typically(const Dim& size) const { return static_cast<double>(typical.evaluate(size)); }
  double multiplications() const { return typically(results()) * typically(depth()); }
  // Whether every offset that a kernel forms, also into the padding, fits 32 bits.
  bool has_small_offsets() const;
};

// All that a choice of solver depends on, as "f16 n1 g1 c64 k64 [56>56 t3 s1 d1 p1] ... bias:f32 relu".
// A size that varies shows its typical value after a ~.
std::string describe(const Problem& problem);

// Those of a stage, also inside its `if`s.
std::vector<Problem> find_problems(const Stage& stage);

// The largest power of two, up to `most`, that is sure to divide `size`.
int64_t vector_width(const Dim& size, int64_t most);

}  // namespace dg::gpu
