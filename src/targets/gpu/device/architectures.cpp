#include "targets/gpu/device/architectures.hpp"

#include <vector>

#include "base/error.hpp"

namespace dg::gpu {
namespace {

struct Family {
  std::vector<std::string> names;
  Vendor vendor;
  int wave_size;
  size_t shared_kib;
  MatrixUnit matrix_unit;
};

std::vector<Architecture> list_architectures() {
  using enum Vendor;
  using enum MatrixUnit;
  // Turing's and RDNA 4's matrix instructions have other shapes than those that the kernels use.
  const std::vector<Family> families = {
      {{"sm_60", "sm_61", "sm_62"}, kNvidia, 32, 48, kNone},
      {{"sm_70", "sm_72"}, kNvidia, 32, 96, kNone},
      {{"sm_75"}, kNvidia, 32, 64, kNone},
      {{"sm_80", "sm_87"}, kNvidia, 32, 163, kMma},
      {{"sm_86", "sm_89", "sm_120", "sm_121"}, kNvidia, 32, 99, kMma},
      {{"sm_90", "sm_100", "sm_103", "sm_110"}, kNvidia, 32, 227, kMma},
      {{"gfx803", "gfx900", "gfx906", "gfx90c"}, kAmd, 64, 64, kNone},
      {{"gfx908", "gfx90a", "gfx942"}, kAmd, 64, 64, kMfma},
      {{"gfx950"}, kAmd, 64, 160, kMfma},
      {{"gfx1010", "gfx1011", "gfx1012"}, kAmd, 32, 64, kNone},
      {{"gfx1030", "gfx1031", "gfx1032", "gfx1033", "gfx1034", "gfx1035", "gfx1036"}, kAmd, 32, 64, kNone},
      {{"gfx1100", "gfx1101", "gfx1102", "gfx1103", "gfx1150", "gfx1151"}, kAmd, 32, 64, kWmma},
      {{"gfx1200", "gfx1201"}, kAmd, 32, 64, kNone},
  };
  std::vector<Architecture> architectures;
  for (const Family& family : families) {
    for (const std::string& name : family.names) {
      architectures.push_back(
          {name, family.vendor, family.wave_size, family.shared_kib * 1024, family.matrix_unit});
    }
  }
  return architectures;
}

}  // namespace

std::span<const Architecture> known_architectures() {
  static const std::vector<Architecture> architectures = list_architectures();
  return architectures;
}

const Architecture& find_architecture(const std::string& name) {
  const std::string processor = name.substr(0, name.find(':'));
  std::vector<std::string> names;
  for (const Architecture& architecture : known_architectures()) {
    if (architecture.name == processor) return architecture;
    names.push_back(architecture.name);
  }
  throw InputError() << "unknown GPU architecture '" << name << "'; the known ones are " << join(names);
}

}  // namespace dg::gpu
