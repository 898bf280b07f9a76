#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace dg::gpu {

enum class Vendor : uint8_t { kNvidia, kAmd };
enum class MatrixUnit : uint8_t { kNone, kMma, kMfma, kWmma };

// All that generated code may depend on.
struct Architecture {
  std::string name;  // sm_90, gfx90a
  Vendor vendor = Vendor::kNvidia;
  int wave_size = 32;
  size_t shared_bytes = 0;  // the most that one block can have, static and dynamic together
  MatrixUnit matrix_unit = MatrixUnit::kNone;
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
