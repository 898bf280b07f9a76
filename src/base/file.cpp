#include "base/file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/error.hpp"
#include "base/protected_files.hpp"
#include "base/stop.hpp"

namespace dg {
namespace {

struct FileCloser {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, FileCloser>;

// What replaces a file takes its permissions, and is on the disk before the old one goes.
bool write_whole(const std::filesystem::path& path, std::string_view contents,
                 std::filesystem::file_status replaced = {}) {
  const File file(std::fopen(path.c_str(), "wbe"));
  if (!file) return false;
  const bool replaces = std::filesystem::is_regular_file(replaced);
  // Some file systems have no permissions, which is no reason to fail.
  if (replaces) fchmod(fileno(file.get()), static_cast<mode_t>(replaced.permissions()));
  return (contents.empty() || std::fwrite(contents.data(), contents.size(), 1, file.get()) == 1) &&
         std::fflush(file.get()) == 0 && (!replaces || fsync(fileno(file.get())) == 0);
}

}  // namespace

std::string read_file(const std::filesystem::path& path) {
  const File file(std::fopen(path.c_str(), "rbe"));
  std::string contents;
  if (file) {
    std::error_code no_size;
    const uintmax_t size = std::filesystem::file_size(path, no_size);
    if (!no_size) contents.reserve(size);
    std::array<char, 1 << 16> block{};
    while (const size_t count = std::fread(block.data(), 1, block.size(), file.get())) {
      contents.append(block.data(), count);
      check_stop();
    }
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError() << "cannot read '" << path.string() << "': " << std::strerror(errno);
  }
  return contents;
}

void write_file(const std::filesystem::path& path, std::string_view contents) {
  refuse_if_protected(path);
  static std::atomic<uint64_t> serial = 0;
  std::error_code ignored;
  // A device or a pipe cannot be replaced, and a link must stay a link.
  const std::filesystem::file_status status = std::filesystem::status(path, ignored);
  const bool exists = std::filesystem::exists(status);
  const bool in_place = exists && !std::filesystem::is_regular_file(status);
  const std::filesystem::path target = exists && !in_place ? std::filesystem::canonical(path, ignored) : path;
  const std::filesystem::path draft = cat(target.string(), '.', getpid(), '.', serial++, ".part");
  if (in_place ? write_whole(path, contents)
               : write_whole(draft, contents, status) && std::rename(draft.c_str(), target.c_str()) == 0) {
    return;
  }
  const std::string reason = std::strerror(errno);
  std::filesystem::remove(draft, ignored);
  throw InputError() << "cannot write '" << path.string() << "': " << reason;
}

void make_folder(const std::filesystem::path& path) {
  std::error_code failure;
  std::filesystem::create_directories(path, failure);
  if (failure)
    throw InputError() << "cannot make the folder '" << path.string() << "': " << failure.message();
}

}  // namespace dg
