#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "targets/gpu/device/compiler.hpp"

namespace dg::gpu {

// The cache on disk, shared by processes. An entry that is damaged or cannot be written is only a miss.
std::optional<std::string> read_cached(const std::string& key);
void write_cached(const std::string& key, const std::string& contents);

// The key of a source's code object, on disk and among a saved program's artifacts.
std::string kernel_key(const Compiler& compiler, const KernelSource& source);

// The code object of each source: from `saved` (which may be null), from the disk, or else compiled. Equal
// sources compile once, and different ones in parallel, with progress shown on a terminal.
std::vector<std::string> compile_kernels(const Compiler& compiler, std::span<const KernelSource> sources,
                                         const std::map<std::string, std::string>* saved);

}  // namespace dg::gpu
