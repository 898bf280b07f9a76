#pragma once

#include <span>

#include "runtime/backend.hpp"
#include "targets/gpu/execution/compiled_stage.hpp"

// What a run takes, worked out with no device.
namespace dg::gpu {

// Of the weights that some step uses, each counted once. The stages must still hold them.
size_t bytes_of_weights(std::span<const CompiledStage> stages);

StageFootprint footprint_of(const CompiledStage& stage, const SizeValues& sizes, size_t weight_bytes);

}  // namespace dg::gpu
