#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/hash.hpp"
#include "base/log.hpp"
#include "base/switches.hpp"
#include "targets/gpu/device/kernel_cache.hpp"

// An entry is a file named by its key's digest, holding a checksum and then the contents. The digest's first
// digit picks one of 16 folders, each with its share of the limit, so that a write looks at few files.
namespace dg::gpu {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kShards = 16;
constexpr int64_t kDefaultLimitMib = 1024;

fs::path cache_root() {
  if (std::string chosen = switch_text("CACHE_DIR"); !chosen.empty()) return chosen;
  for (const auto& [variable, below] :
       {std::pair("XDG_CACHE_HOME", "dynagraph"), std::pair("HOME", ".cache/dynagraph")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') return fs::path(folder) / below;
  }
  return {};
}

// Entries are machine code, so they are only taken from a folder that nobody else can have written.
bool is_private(const fs::path& folder) {
  struct stat status{};
  if (lstat(folder.c_str(), &status) != 0) return false;
  if (S_ISDIR(status.st_mode) && status.st_uid == geteuid() && (status.st_mode & (S_IWGRP | S_IWOTH)) == 0) {
    return true;
  }
  static std::once_flag warned;
  std::call_once(warned, log, LogLevel::kWarn,
                 cat("the cache ", folder, " is not used, because it is not a folder private to this user"));
  return false;
}

std::optional<fs::path> entry_path(const std::string& key, bool create_folder) {
  const fs::path root = cache_root();
  if (root.empty()) return std::nullopt;
  const fs::path folder = root / cat("user-", geteuid());
  if (create_folder) {
    std::error_code ignored;
    fs::create_directories(root, ignored);
    mkdir(folder.c_str(), S_IRWXU);
  }
  if (!is_private(folder)) return std::nullopt;
  const std::string name = digest(key);
  return folder / name.substr(0, 1) / name;
}

// It covers the key, so that a whole entry under the wrong name is damaged too.
std::string checksum(const std::string& key, std::string_view contents) {
  return digest(key + digest(contents));
}

// Other processes add and remove files meanwhile, so any step may fail.
void drop_least_recently_used(const fs::path& shard, uint64_t limit) {
  struct Entry {
    fs::file_time_type used;
    uint64_t bytes;
    fs::path path;
  };
  std::vector<Entry> entries;
  std::error_code failed;
  for (const fs::directory_entry& file : fs::directory_iterator(shard)) {
    const uint64_t bytes = file.file_size(failed);
    if (!failed) entries.push_back({file.last_write_time(failed), bytes, file.path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  uint64_t total = 0;
  for (const Entry& entry : entries) {
    total += entry.bytes;
    if (total > limit) fs::remove(entry.path, failed);
  }
}

}  // namespace

std::optional<std::string> read_cached(const std::string& key) {
  const std::optional<fs::path> path = entry_path(key, false);
  std::error_code ignored;
  if (!path || !fs::is_regular_file(*path, ignored)) return std::nullopt;
  try {
    const std::string entry = read_file(*path);
    const size_t end_of_checksum = entry.find('\n');
    std::string contents = entry.substr(end_of_checksum + 1);
    if (entry.substr(0, end_of_checksum) != checksum(key, contents)) return std::nullopt;
    fs::last_write_time(*path, fs::file_time_type::clock::now(), ignored);
    return contents;
  } catch (const InputError& error) {
    log(LogLevel::kInfo, cat("cache: ", error.what()));
    return std::nullopt;
  }
}

void write_cached(const std::string& key, const std::string& contents) {
  const uint64_t limit_mib =
      std::clamp<int64_t>(switch_number("CACHE_LIMIT_MB", kDefaultLimitMib), 0, 1 << 30);
  const std::optional<fs::path> path = entry_path(key, true);
  if (!path) return;
  try {
    fs::create_directory(path->parent_path());
    write_file(*path, checksum(key, contents) + '\n' + contents);
    drop_least_recently_used(path->parent_path(), (limit_mib << 20) / kShards);
  } catch (const std::exception& error) {
    log(LogLevel::kInfo, cat("cache: ", error.what()));
  }
}

}  // namespace dg::gpu
