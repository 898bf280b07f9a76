#pragma once

#include <optional>
#include <string>
#include <vector>

#include "provider/ort.hpp"
#include "runtime/target.hpp"

namespace dg::provider {

// See docs/onnxruntime.md.
struct Options {
  std::string target;  // empty for the device's own
  std::optional<DType> half;
  std::vector<std::string> keep_fp32;
  CompileOptions compile;
  std::optional<void*> stream;
};

// Throws InputError for a name or a value that it does not know.
Options read_options(const Config& config);

}  // namespace dg::provider
