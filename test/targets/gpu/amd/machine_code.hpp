#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "targets/gpu/device/compiler.hpp"

// Reads AMD's code objects, with the disassembler in the library that compiled them.
namespace dg::gpu {

// One of the numbers in the metadata, such as .wavefront_size.
uint64_t number_of(std::string_view code, const std::string& key);

// What would make the kernel slow, or keep it from running.
std::vector<std::string> flaws(const KernelSource& source, const std::string& code,
                               const Architecture& architecture);

}  // namespace dg::gpu
