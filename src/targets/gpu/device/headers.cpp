#include "targets/gpu/device/headers.hpp"

#include <map>
#include <set>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "base/switches.hpp"

namespace dg::gpu {
namespace {

using Names = std::set<std::string_view>;

Names direct_includes(std::string_view text) {
  constexpr std::string_view kDirective = "#include \"";
  Names names;
  for (size_t at = text.find(kDirective); at != std::string_view::npos; at = text.find(kDirective, at)) {
    at += kDirective.size();
    names.insert(text.substr(at, text.find('"', at) - at));
  }
  return names;
}

struct IndexedHeader {
  Header header;
  std::string digest;
  Names includes;
};

const std::map<std::string_view, IndexedHeader>& header_index() {
  static const auto index = [] {
    std::map<std::string_view, IndexedHeader> headers;
    for (const Header& header : embedded_headers()) {
      headers[header.name] = {header, digest(header.text), direct_includes(header.text)};
    }
    return headers;
  }();
  return index;
}

// An unknown name is left for the compiler to report.
void add_with_includes(const Names& names, Names& reached) {
  for (const std::string_view name : names) {
    const auto found = header_index().find(name);
    if (found != header_index().end() && reached.insert(name).second) {
      add_with_includes(found->second.includes, reached);
    }
  }
}

}  // namespace

std::vector<Header> included_headers(std::string_view source) {
  Names reached;
  add_with_includes(direct_includes(source), reached);
  std::vector<Header> headers;
  for (const std::string_view name : reached) headers.push_back(header_index().at(name).header);
  return headers;
}

std::string included_headers_digest(std::string_view source) {
  std::string digests;
  for (const Header& header : included_headers(source)) digests += header_index().at(header.name).digest;
  return digest(digests);
}

std::vector<std::string> platform_options(Platform platform, const Architecture& architecture) {
  const auto define = [](const char* name, int value) { return cat("-DDG_", name, '=', value); };
  return {"-std=c++17",
          define("CUDA", platform == Platform::kCuda),
          define("HIP", platform == Platform::kHip),
          define("SIM", platform == Platform::kSim),
          define("AMD", architecture.vendor == Vendor::kAmd),
          define("WAVE_SIZE", architecture.wave_size),
          define("CHECKED", platform == Platform::kSim || switch_on("GPU_DEBUG")),
          define("MATRIX_MMA", architecture.matrix_unit == MatrixUnit::kMma),
          define("MATRIX_MFMA", architecture.matrix_unit == MatrixUnit::kMfma),
          define("MATRIX_WMMA", architecture.matrix_unit == MatrixUnit::kWmma),
          define("MATRIX_HALVES", architecture.matrix_halves),
          define("MATRIX_BYTES", architecture.matrix_bytes),
          define("FLOAT8", architecture.float8 != Float8::kNone),
          define("FLOAT8_MI300", architecture.float8 == Float8::kMi300)};
}

int optimization_level() {
  const int64_t level = switch_number("GPU_OPTIMIZE", 3);
  if (level < 0 || level > 3) throw InputError() << "DYNAGRAPH_GPU_OPTIMIZE must be 0 to 3, not " << level;
  return static_cast<int>(level);
}

}  // namespace dg::gpu
