#include "base/protected_files.hpp"

#include <sys/stat.h>

#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "base/error.hpp"

namespace dg {
namespace {

using FileIdentity = std::pair<dev_t, ino_t>;

// Writing to a pipe or a terminal destroys nothing, so only a regular file has one.
std::optional<FileIdentity> identity_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return FileIdentity(status.st_dev, status.st_ino);
}

[[noreturn]] void refuse_source(const std::filesystem::path& path, const std::filesystem::path& source) {
  throw InputError() << "writing '" << path.string() << "' would overwrite '" << source.string()
                     << "', which the program reads; choose another name";
}

struct ProtectedFiles {
  std::mutex mutex;
  std::map<FileIdentity, std::filesystem::path> paths;
};

ProtectedFiles& protected_files() {
  // Never destroyed, since destructors write files too.
  static auto* const files = new ProtectedFiles;
  return *files;
}

}  // namespace

void refuse_overwrite(const std::filesystem::path& path, std::span<const std::filesystem::path> sources) {
  const std::optional<FileIdentity> written = identity_of(path);
  for (const std::filesystem::path& source : sources) {
    if (written && identity_of(source) == written) refuse_source(path, source);
  }
}

void protect_file(const std::filesystem::path& path) {
  const std::scoped_lock lock(protected_files().mutex);
  if (const std::optional<FileIdentity> identity = identity_of(path))
    protected_files().paths.emplace(*identity, path);
}

void refuse_if_protected(const std::filesystem::path& path) {
  const std::optional<FileIdentity> written = identity_of(path);
  if (!written) return;
  const std::scoped_lock lock(protected_files().mutex);
  const auto found = protected_files().paths.find(*written);
  if (found != protected_files().paths.end()) refuse_source(path, found->second);
}

}  // namespace dg
