#pragma once

#include <functional>
#include <vector>

#include "targets/gpu/solvers/registry.hpp"

// What the solvers that call NVIDIA's libraries share.
namespace dg::gpu {

inline constexpr int64_t kVendorWorkspaceBytes = 4 << 20;

// The weights lie as the problem's `by_filter` says, and the bias has the result's type. What a problem lacks
// is null. For attention, x and the weights are the queries and the keys.
struct VendorAddresses {
  void *x, *weights, *result, *workspace, *bias, *residual, *values;
};

// Only one thread at a time is in either of these.
using VendorCall = std::function<void(void* stream, const VendorAddresses&)>;
// Finds the library's kernel of that rank in its own order of merit. Throws DeviceError if there is none.
using PrepareCall =
    std::function<VendorCall(const Problem&, const SizeValues&, const Device&, bool tf32, int rank)>;

// The library's best few, or nothing if the problem or the machine rules out a vendor's library.
std::vector<Candidate> propose_vendor_calls(const Problem& problem, const Machine& machine,
                                            const PrepareCall& prepare);

}  // namespace dg::gpu
