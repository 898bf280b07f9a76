#pragma once

#include <span>
#include <string>

#include "targets/gpu/device/compiler.hpp"

namespace dg::gpu {

std::span<const Architecture> known_architectures();

// AMD's feature suffixes, as in gfx90a:xnack-, are ignored: code built without them runs in every mode.
// Throws InputError, with the known names, for any other.
const Architecture& find_architecture(const std::string& name);

}  // namespace dg::gpu
