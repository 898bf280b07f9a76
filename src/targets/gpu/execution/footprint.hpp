#pragma once

#include "runtime/backend.hpp"
#include "targets/gpu/execution/compiled_stage.hpp"

// What a run takes, worked out with no device.
namespace dg::gpu {

StageFootprint footprint_of(const CompiledStage& stage, const SizeValues& sizes, size_t weight_bytes);

// Of each output, at its capacity.
std::vector<size_t> output_bytes(const CompiledStage& stage, const SizeValues& sizes);
// Those, and its arena.
size_t reserved_bytes(const CompiledStage& stage, const SizeValues& sizes);
// The node with the largest tensor, and that tensor's size, for an error's text.
std::string describe_largest(const CompiledStage& stage, const SizeValues& sizes);

// As in a StepReport.
double operations_of(const Step& step, const SizeValues& sizes);
double bytes_of(const StagePlan& plan, const Step& step, const SizeValues& sizes);

}  // namespace dg::gpu
