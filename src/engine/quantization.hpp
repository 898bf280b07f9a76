#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace dg {

// The values that an activation took in calibration, with 0 among them.
struct ValueRange {
  float low = 0;
  float high = 0;

  // Whether 8-bit steps can be fitted to it. One that was always zero or empty says nothing of other inputs.
  bool is_usable() const { return high - low >= 0x1p-100F; }
};

// Which layers take 8-bit operands, and what calibration found. See docs/quantization.md.
struct Quantization {
  enum class Format : uint8_t { kInt8, kFp8 };

  const char* name() const { return format == Format::kInt8 ? "int8" : "fp8"; }

  Format format = Format::kInt8;
  bool convolutions = true;
  bool matrix_products = true;
  std::map<std::string, ValueRange> ranges;  // by Site::key
  // Set only in a Calibration's own program, which is not quantised but reports its ranges.
  bool is_measuring = false;
};

}  // namespace dg
