#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "targets/gpu/device/compiler.hpp"

// What every compiler gives a kernel beside its source: the embedded headers, and the macros they test.
namespace dg::gpu {

struct Header {
  const char* name;  // as it is included
  const char* text;
};

std::span<const Header> embedded_headers();

// Those that `source` may include, directly or not.
std::vector<Header> included_headers(std::string_view source);
// Changes when one of them does.
std::string included_headers_digest(std::string_view source);

enum class Platform : uint8_t { kCuda, kHip, kSim };

// The options that select the language and define the macros of kernels/platform.hpp.
std::vector<std::string> platform_options(Platform platform, const Architecture& architecture);

// The GPU_OPTIMIZE switch.
int optimization_level();

}  // namespace dg::gpu
