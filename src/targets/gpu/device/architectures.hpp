#pragma once

#include <string>

#include "targets/gpu/device/compiler.hpp"

// AMD's feature suffixes, as in gfx90a:xnack-, are ignored: code built without them runs in every mode.
namespace dg::gpu {

// One of those that are listed. Throws InputError, with their names, for any other.
const Architecture& find_architecture(const std::string& name);

// The same, but a well-formed name that the list lacks gets what all GPUs of its generation have. Whether
// there is such a GPU is for the vendor's compiler to say.
Architecture infer_architecture(const std::string& name);

}  // namespace dg::gpu
