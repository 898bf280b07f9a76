#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace dg::gpu {

enum class Vendor : uint8_t { kNvidia, kAmd };
enum class MatrixUnit : uint8_t { kNone, kMma, kMfma, kWmma };
// The e4m3 that a matrix unit takes. In MI300's, each code means half as much, and that of -0 is NaN.
enum class Float8 : uint8_t { kNone, kStandard, kMi300 };

// One compute unit, for estimates. On RDNA that is a work-group processor, which is what HIP counts.
struct ComputeUnit {
  double cycles_per_microsecond = 1700;
  double f32_lanes = 128;
  int registers = 65536;
  size_t shared_bytes = 0;
  int banks = 32;  // of shared memory; each gives 4 bytes in a cycle
};

// All that generated code may depend on.
struct Architecture {
  std::string name;  // sm_90, gfx90a
  Vendor vendor = Vendor::kNvidia;
  int wave_size = 32;
  size_t shared_bytes = 0;  // the most that one block can have, static and dynamic together
  MatrixUnit matrix_unit = MatrixUnit::kNone;
  bool warpgroup_mma = false;  // Hopper's wgmma, beside the matrix unit's own instructions
  bool bf16_matrices = false;  // the matrix unit takes bf16
  int matrix_halves = 0;       // on AMD, a lane's share of an operand of the widest half instruction
  int matrix_bytes = 0;        // the same for 8-bit integers
  Float8 float8 = Float8::kNone;
  bool async_copies = false;      // from global to shared memory, in the background
  bool dependent_launch = false;  // a kernel can start before the one that it depends on has ended
  int cluster_blocks = 1;         // the most that can form a cluster

  // Peak rates of a large GPU of the family, for estimates.
  double memory_gb_per_s = 0;
  double matrix_rate = 0;  // f16 multiply-adds in a cycle of one compute unit, by the instructions above
  int compute_units = 108;
  ComputeUnit compute_unit;
};

// C++17 that includes embedded headers as "kernels/NAME.hpp", and defines the DG_KERNEL called `name`.
struct KernelSource {
  std::string name;
  std::string text;
};

class Compiler {
 public:
  virtual ~Compiler() = default;

  virtual const Architecture& architecture() const = 0;
  virtual std::string version() const = 0;
  // With the source and its headers, it determines the code object: the compiler's version and options.
  virtual std::string identity() const = 0;
  // Returns the code object. Thread-safe. Throws DeviceError with the compiler's log.
  virtual std::string compile(const KernelSource& source) const = 0;
};

}  // namespace dg::gpu
