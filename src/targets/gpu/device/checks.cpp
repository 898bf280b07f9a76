#include "targets/gpu/device/checks.hpp"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/error.hpp"

namespace dg::gpu {

void check_grid(const std::string& kernel, const Grid& grid, const Architecture& architecture) {
  constexpr uint32_t kMostThreads = 1024;
  constexpr uint32_t kMostRows = 65535;
  const auto [x, y, z] = grid.blocks;
  // HIP counts a grid's threads in 32 bits.
  const uint32_t widest = architecture.vendor == Vendor::kAmd ? UINT32_MAX / std::max(grid.threads, 2U)
                                                              : INT32_MAX / grid.cluster;
  if (std::min({x, y, z, grid.threads}) == 0 || x > widest || std::max(y, z) > kMostRows ||
      grid.threads > kMostThreads * grid.cluster ||
      std::cmp_greater(grid.cluster, architecture.cluster_blocks)) {
    throw DeviceError() << "kernel " << kernel << " cannot run as " << x << " x " << y << " x " << z
                        << " blocks of " << grid.threads << " threads";
  }
  if (grid.shared_bytes > architecture.shared_bytes) {
    throw DeviceError() << "kernel " << kernel << " needs " << grid.shared_bytes
                        << " bytes of shared memory, but " << architecture.name << " has "
                        << architecture.shared_bytes;
  }
}

void check_order(const std::vector<Task>& tasks) {
  for (size_t task = 0; task < tasks.size(); ++task) {
    for (const size_t earlier : tasks[task].after) {
      if (earlier >= task) throw InternalError() << "task " << task << " cannot wait for task " << earlier;
    }
  }
}

void check_not_recording(bool recording, const char* what) {
  if (recording) throw InternalError() << "a recorded task cannot " << what;
}

void check_copy(DeviceSpan to, DeviceSpan from) {
  if (to.bytes != from.bytes)
    throw InternalError() << "a copy of " << from.bytes << " bytes into " << to.bytes;
}

std::string describe(const dgk::platform::Fault& fault) {
  std::string why(fault.why, strnlen(fault.why, sizeof fault.why));
  if (fault.is_access == 0) return why;
  return cat(why, " access to ", fault.count, fault.count == 1 ? " element" : " elements", " at offset ",
             fault.offset, " of a span of size ", fault.size);
}

}  // namespace dg::gpu
