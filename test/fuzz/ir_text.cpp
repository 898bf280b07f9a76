#include "base/error.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"

// Any text must give a valid module that can be printed, or an error that blames the text.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  try {
    const dg::Module module = dg::parse_module({bytes, size});
    dg::verify(module);
    dg::to_text(module);
  } catch (const dg::ModelError&) {  // NOLINT(bugprone-empty-catch)
  } catch (const dg::InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
