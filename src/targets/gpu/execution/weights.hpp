#pragma once

#include <span>

#include "targets/gpu/execution/compiled_stage.hpp"

// The weights that some step reads. Stages that read the same ones share a copy on the device.
namespace dg::gpu {

// The stages must still hold them.
size_t bytes_of_weights(std::span<const CompiledStage> stages);

// Then drops them from the plans, since repacked copies would otherwise stay in host memory as well.
void upload_weights(std::span<CompiledStage> stages, Device& device);

}  // namespace dg::gpu
