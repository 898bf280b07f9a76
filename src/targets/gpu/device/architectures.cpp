#include "targets/gpu/device/architectures.hpp"

#include <absl/strings/numbers.h>

#include <algorithm>
#include <vector>

#include "base/error.hpp"

namespace dg::gpu {
namespace {

struct Family {
  std::vector<std::string> names;
  size_t shared_kib;
  MatrixUnit matrix_unit;
  double memory_gb_per_s;
  double matrix_rate;
  int compute_units = 108;
  ComputeUnit compute_unit = {};  // with no shared memory given, it has as much as one block can
};

// 90 for sm_90, and 0 for any other form of name.
int compute_capability(std::string_view name) {
  int number = 0;
  const bool parses = name.starts_with("sm_") && absl::SimpleAtoi(std::string(name.substr(3)), &number);
  return parses && name == cat("sm_", number) ? number : 0;
}

// gfx and the major version, then one hexadecimal digit each for the minor version and the stepping.
int gfx_major(std::string_view name) {
  int major = 0;
  const bool parses = name.starts_with("gfx") && name.size() > 5 &&
                      name.find_first_not_of("0123456789abcdef", 3) == std::string_view::npos &&
                      absl::SimpleAtoi(std::string(name.substr(3, name.size() - 5)), &major);
  return parses ? major : 0;
}

int matrix_halves(MatrixUnit unit, const std::string& name) {
  if (unit == MatrixUnit::kMfma) return name == "gfx950" ? 8 : 4;
  if (unit == MatrixUnit::kWmma) return gfx_major(name) == 11 ? 16 : 8;
  return 0;
}

int matrix_bytes(MatrixUnit unit, const std::string& name) {
  if (unit == MatrixUnit::kMfma) return name == "gfx950" ? 16 : name == "gfx942" ? 8 : 4;
  return matrix_halves(unit, name);
}

Float8 float8_of(MatrixUnit unit, const std::string& name) {
  if (name == "gfx942") return Float8::kMi300;
  const bool has_it = compute_capability(name) >= 89 || name == "gfx950" || gfx_major(name) >= 12;
  return has_it && unit != MatrixUnit::kNone ? Float8::kStandard : Float8::kNone;
}

Architecture member_of(const Family& family, const std::string& name) {
  const int capability = compute_capability(name);
  ComputeUnit compute_unit = family.compute_unit;
  if (compute_unit.shared_bytes == 0) compute_unit.shared_bytes = family.shared_kib * 1024;
  return {.name = name,
          .vendor = capability > 0 ? Vendor::kNvidia : Vendor::kAmd,
          .wave_size = capability > 0 || gfx_major(name) >= 10 ? 32 : 64,
          .shared_bytes = family.shared_kib * 1024,
          .matrix_unit = family.matrix_unit,
          .warpgroup_mma = capability == 90,
          .bf16_matrices = family.matrix_unit != MatrixUnit::kNone && name != "gfx908",
          .matrix_halves = matrix_halves(family.matrix_unit, name),
          .matrix_bytes = matrix_bytes(family.matrix_unit, name),
          .float8 = float8_of(family.matrix_unit, name),
          .async_copies = capability >= 80,
          .dependent_launch = capability >= 90,
          .cluster_blocks = capability == 90 || capability / 10 == 10 ? 8 : 1,
          .memory_gb_per_s = family.memory_gb_per_s,
          .matrix_rate = family.matrix_rate,
          .compute_units = family.compute_units,
          .compute_unit = compute_unit};
}

std::vector<Architecture> list_architectures() {
  using enum MatrixUnit;
  constexpr size_t kRdnaShared = 128 << 10;
  // Turing's matrix instructions have other shapes than those that the kernels use.
  const std::vector<Family> families = {
      {{"sm_60", "sm_61", "sm_62"}, 48, kNone, 550, 0},
      {{"sm_70", "sm_72"}, 96, kNone, 900, 0},
      {{"sm_75"}, 64, kNone, 600, 0},
      {{"sm_80"}, 163, kMma, 2000, 1024},
      {{"sm_87"}, 163, kMma, 200, 1024},
      {{"sm_86", "sm_89"}, 99, kMma, 900, 512},
      {{"sm_90"}, 227, kMma, 3350, 2048},
      {{"sm_100", "sm_103"}, 227, kMma, 8000, 1024},
      {{"sm_110"}, 227, kMma, 270, 1024},
      {{"sm_120"}, 99, kMma, 1800, 512},
      {{"sm_121"}, 99, kMma, 270, 512},
      {{"gfx803"}, 64, kNone, 256, 0, 36, {1340, 64, 65536}},
      {{"gfx900", "gfx906", "gfx90c"}, 64, kNone, 480, 0, 64, {1550, 64, 65536}},
      {{"gfx908"}, 64, kMfma, 1230, 512, 120, {1500, 64, 65536}},
      {{"gfx90a"}, 64, kMfma, 1600, 512, 110, {1700, 64, 131072}},
      {{"gfx942"}, 64, kMfma, 5300, 1024, 304, {2100, 64, 131072}},
      {{"gfx950"}, 160, kMfma, 8000, 2048, 256, {2400, 64, 131072, 0, 64}},
      {{"gfx1010", "gfx1011", "gfx1012"}, 64, kNone, 450, 0, 20, {1900, 128, 131072, kRdnaShared, 64}},
      {{"gfx1030", "gfx1031", "gfx1032"}, 64, kNone, 510, 0, 40, {2250, 128, 131072, kRdnaShared, 64}},
      {{"gfx1033", "gfx1034", "gfx1035", "gfx1036"},
       64,
       kNone,
       140,
       0,
       8,
       {2400, 128, 131072, kRdnaShared, 64}},
      {{"gfx1100", "gfx1101"}, 64, kWmma, 960, 512, 48, {2500, 128, 196608, kRdnaShared, 64}},
      {{"gfx1102", "gfx1103"}, 64, kWmma, 290, 512, 16, {2650, 128, 131072, kRdnaShared, 64}},
      {{"gfx1150", "gfx1152", "gfx1153"}, 64, kWmma, 120, 512, 8, {2900, 128, 131072, kRdnaShared, 64}},
      {{"gfx1151"}, 64, kWmma, 250, 512, 20, {2900, 128, 196608, kRdnaShared, 64}},
      {{"gfx1200", "gfx1201"}, 64, kWmma, 640, 1024, 32, {2970, 128, 196608, kRdnaShared, 64}},
  };
  std::vector<Architecture> architectures;
  for (const Family& family : families) {
    for (const std::string& name : family.names) architectures.push_back(member_of(family, name));
  }
  return architectures;
}

const std::vector<Architecture>& listed_architectures() {
  static const std::vector<Architecture> architectures = list_architectures();
  return architectures;
}

std::string without_features(const std::string& name) { return name.substr(0, name.find(':')); }

}  // namespace

const Architecture& find_architecture(const std::string& name) {
  std::vector<std::string> names;
  for (const Architecture& architecture : listed_architectures()) {
    if (architecture.name == without_features(name)) return architecture;
    names.push_back(architecture.name);
  }
  throw InputError() << "unknown GPU architecture '" << name << "'; the known ones are " << join(names);
}

Architecture infer_architecture(const std::string& name) {
  const std::string processor = without_features(name);
  if (std::ranges::count(listed_architectures(), processor, &Architecture::name) == 0) {
    if (compute_capability(processor) >= 80)
      return member_of({{}, 99, MatrixUnit::kMma, 900, 512}, processor);
    if (gfx_major(processor) >= 8) return member_of({{}, 64, MatrixUnit::kNone, 500, 0}, processor);
  }
  return find_architecture(name);
}

}  // namespace dg::gpu
