#include "engine/saved_program.hpp"

#include "base/error.hpp"
#include "base/hash.hpp"
#include "engine/program.hpp"

// Any entries must give a recipe that imports, or an error that blames the file. The checksum is made to fit,
// or no mutation would get past it. The machine code is not loaded: it has to be trusted.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const char* bytes, size_t size) {
  constexpr size_t kDigestStart = 16;
  constexpr size_t kDigestSize = 32;
  std::string file(bytes, size);
  if (size >= kDigestStart + kDigestSize)
    file.replace(kDigestStart, kDigestSize, dg::digest(file.substr(kDigestStart + kDigestSize)));
  try {
    const dg::Program program(dg::read_saved_program(file).recipe);
  } catch (const dg::ModelError&) {  // NOLINT(bugprone-empty-catch)
  } catch (const dg::InputError&) {  // NOLINT(bugprone-empty-catch)
  }
  return 0;
}
