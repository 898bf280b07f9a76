#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace dg {

// Both throw InputError with the path and the system's reason.
std::string read_file(const std::filesystem::path& path);
// Readers see the old contents or the new, never a part; on failure the old file is untouched.
void write_file(const std::filesystem::path& path, std::string_view contents);
// With its parents, unless it is there. Throws likewise.
void make_folder(const std::filesystem::path& path);

}  // namespace dg
