#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// As much of the zip format as NumPy's .npz uses: stored and deflated files, of any size.
namespace dg::onnx {

struct ZipEntry {
  std::string name;
  std::string_view packed;  // a part of the archive
  bool deflated = false;
  uint64_t size = 0;
  uint32_t checksum = 0;
};

bool is_zip(std::string_view bytes);
// Both throw InputError if the archive is damaged.
std::vector<ZipEntry> list_zip(std::string_view archive);
std::string unpack(const ZipEntry& entry);

}  // namespace dg::onnx
