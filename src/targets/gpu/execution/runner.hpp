#pragma once

#include <memory>
#include <span>

#include "runtime/backend.hpp"
#include "targets/gpu/execution/compiled_stage.hpp"

namespace dg::gpu {

// The stages outlive the runner.
std::unique_ptr<StageRunner> make_runner(std::shared_ptr<Device> device,
                                         std::span<const CompiledStage> stages, size_t weight_bytes,
                                         size_t memory_limit);

// A tensor in that memory, which it keeps alive; and where a device tensor lies.
Tensor device_tensor(DType dtype, Extents extents, const Allocation& memory);
DeviceSpan span_of(const Tensor& tensor);

}  // namespace dg::gpu
