#include "base/error.hpp"
#include "onnx/tensor_file.hpp"

// Any bytes must give tensors whose elements can all be read, or an InputError.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    for (const dg::onnx::NamedTensor& read : dg::onnx::parse_tensors({bytes, size})) read.tensor.floats();
  } catch (const dg::InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
