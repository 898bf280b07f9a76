#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/module.hpp"

namespace dg {

struct PassOptions {
  // kF16 or kBF16: convolutions and matrix products take that type and accumulate in f32.
  std::optional<DType> half;
  // Wildcard patterns of ONNX node names that `half` leaves alone.
  std::vector<std::string> keep_fp32;
  // Whether what `half` is about to round may be computed by cheaper functions.
  bool fast_math = true;
  // Some forms are faster only there.
  bool for_gpu = true;
  bool float8_products = false;  // the GPU's matrix units take f8
};

// Runs every pass that the DISABLE_PASSES switch does not name, and verifies the module after each.
void optimize(Module& module, const PassOptions& options = {});

// The names that DISABLE_PASSES takes: passes and single rules.
std::vector<std::string> pass_names();
// What to say of any other.
std::string unknown_pass_text(const std::string& name);

}  // namespace dg
