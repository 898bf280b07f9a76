#pragma once

#include <filesystem>
#include <span>

// Keeps a result from replacing a file that it was made from. A file is the same under any name or link.
namespace dg {

// Throws InputError if `path` is one of the sources.
void refuse_overwrite(const std::filesystem::path& path, std::span<const std::filesystem::path> sources);

// For the rest of the process, `write_file` and `refuse_if_protected` throw InputError for this file.
void protect_file(const std::filesystem::path& path);
void refuse_if_protected(const std::filesystem::path& path);

}  // namespace dg
