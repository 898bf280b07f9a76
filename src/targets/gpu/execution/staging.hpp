#pragma once

#include <cstddef>

namespace dg::gpu {

// Copies into pinned memory that the device is about to read.
void write_for_device(std::byte* to, const std::byte* from, size_t bytes);

}  // namespace dg::gpu
