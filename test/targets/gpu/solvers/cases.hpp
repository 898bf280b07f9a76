#pragma once

#include <string>
#include <vector>

#include "ir/ops/contraction.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/solvers/registry.hpp"

namespace dg::gpu {

// What follows the sums, at their precision: activation(sum + bias + residual), a gate, then one rounding.
struct Ending {
  enum class Activation : uint8_t { kNone, kRelu, kClip, kLeakyRelu, kSigmoid, kSilu };

  bool bias = false;
  bool residual = false;
  Activation activation = Activation::kNone;
  bool gate = false;   // of a product: each pair of columns is multiplied
  bool widen = false;  // half operands give an f32 result
};

// One convolution, or with no axes one matrix product, on seeded values.
struct Case {
  struct Axis {
    int64_t input, output, taps, stride = 1, dilation = 1, pad = 0;
  };

  DType dtype = DType::kF32;
  int64_t batch = 1, groups = 1, channels = 8, filters = 8;
  std::vector<Axis> axes;
  bool transposed = false;  // of a product: its second operand is [filters, channels]
  int64_t instances = 1;    // of a product
  Ending epilogue;
  bool constant_weights = true;
  // The batch, and the first axis or a product's depth, are known only at run time.
  bool dynamic = false;
  bool tf32 = false;
  Extents ends;  // of a grouped product
  int64_t fill = 0;
  // Of a product whose weights are packed.
  int64_t bits = 0, block = 32;

  double multiplications() const;
  Module module() const;
  test::Tensors inputs() const;
  // The rounding that the type calls for.
  double tolerance() const;
  // The full names of that solver's candidates.
  std::vector<std::string> candidates(const std::string& solver, const Compiler& compiler,
                                      const Device* device = nullptr) const;
};

// The full names of that solver's candidates for the module's first contraction.
std::vector<std::string> candidates_for(Module module, const std::string& solver, const Machine& machine);

// Compiles the case as the switches say, and compares its result with the reference's. Returns the solver.
std::string expect_right(const Case& problem, const std::shared_ptr<Device>& device,
                         CompileOptions options = {});

// Why that solver's library does not load; "" if it does, or if the solver needs none.
std::string missing_library(const std::string& solver);

// That of the program's last convolution or product.
std::string solver_of(const Executable& program);

}  // namespace dg::gpu
