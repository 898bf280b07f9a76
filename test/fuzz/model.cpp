#include "ir/verifier.hpp"
#include "onnx/import.hpp"

// Any bytes must give a valid module, or an error that blames the model. An InternalError is a finding.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    dg::verify(dg::onnx::import_model(*dg::onnx::parse_model({bytes, size}, "")));
  } catch (const dg::ModelError&) {  // NOLINT(bugprone-empty-catch)
  } catch (const dg::InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
