#pragma once

#include <cstdint>

#include "base/switches.hpp"

// Limits that keep a small file from taking much time, stack or memory to import.
namespace dg::onnx {

// As in NumPy. Many steps take time that grows with the square of a rank.
inline constexpr int64_t kMostAxes = 64;

inline int64_t most_nesting() { return switch_number("MAX_NESTING", 64); }
// Work on a size recurses through all that it was computed from.
inline int64_t most_size_depth() { return switch_number("MAX_SIZE_DEPTH", 1000); }
inline int64_t most_nodes() { return switch_number("MAX_NODES", 1'000'000); }

}  // namespace dg::onnx
