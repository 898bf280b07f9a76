#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#include <hip/hip_version.h>
#if HIP_VERSION_MAJOR >= 6
#include <hip/hip_deprecated.h>
#endif
#pragma GCC visibility pop

#include "targets/gpu/device/vendor/driver_constants.hpp"
#include "targets/gpu/devices/hip/runtime_types.hpp"

// Holds what the device declares itself against HIP's headers. It only has to compile, which
// tools/check_rocm.sh also tries with those of ROCm 7.
namespace dg::gpu::hip {

#if HIP_VERSION_MAJOR >= 6
using TheirProperties = hipDeviceProp_tR0000;
static_assert(offsetof(PointerAttributes, type) == offsetof(hipPointerAttribute_t, type));

// Graphs are not used before.
static_assert(kRelaxedCapture == hipStreamCaptureModeRelaxed);
static_assert(kNotReady == hipErrorNotReady);
static_assert(kReplaceDependencies == hipStreamSetCaptureDependencies);
static_assert(kKernelNode == hipGraphNodeTypeKernel && kChildGraphNode == hipGraphNodeTypeGraph);
#else
using TheirProperties = hipDeviceProp_t;
static_assert(offsetof(PointerAttributes, type) == offsetof(hipPointerAttribute_t, memoryType));
#endif

static_assert(HIP_VERSION == release(HIP_VERSION_MAJOR, HIP_VERSION_MINOR) + HIP_VERSION_PATCH);
static_assert(kIndependentOfDefaultStream == hipStreamNonBlocking && hipEventDefault == 0 && hipSuccess == 0);
static_assert(kInferDirection == hipMemcpyDefault);
static_assert(kPortableMappedAndCoherent ==
              (hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent));

static_assert(sizeof(PointerAttributes) >= sizeof(hipPointerAttribute_t));
static_assert(host_memory_type(HIP_VERSION) == hipMemoryTypeHost && hipMemoryTypeDevice > hipMemoryTypeHost);

static_assert(sizeof(Properties) >= sizeof(TheirProperties));
static_assert(offsetof(Properties, name) == offsetof(TheirProperties, name));
static_assert(offsetof(Properties, memory_bytes) == offsetof(TheirProperties, totalGlobalMem));
static_assert(offsetof(Properties, compute_units) == offsetof(TheirProperties, multiProcessorCount));
static_assert(offsetof(Properties, architecture) == offsetof(TheirProperties, gcnArchName));

}  // namespace dg::gpu::hip
