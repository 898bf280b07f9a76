#include "targets/gpu/execution/output_places.hpp"

#include <algorithm>

#include "targets/gpu/execution/footprint.hpp"
#include "targets/gpu/execution/runner.hpp"
#include "targets/gpu/plan/plan_builder.hpp"

namespace dg::gpu {
namespace {

// Whether kernels can write there while others still read the inputs.
bool can_write(const Tensor& buffer, const OutputPlaces::Wishes& wishes, const Tensor* updated) {
  return span_of(buffer).address % kInputAlignment == 0 &&
         std::ranges::none_of(wishes.inputs, [&](const Tensor& input) {
           return overlap(input, buffer) && (&input != updated || input.data() != buffer.data());
         });
}

}  // namespace

OutputPlaces::OutputPlaces(const CompiledStage& stage, const Wishes& wishes, SizeValues& sizes,
                           const Allocate& allocate) {
  const StagePlan& plan = stage.plan;
  for (const size_t bytes : output_bytes(stage, sizes)) {
    const size_t position = places_.size();
    const auto update = std::ranges::find(plan.updates, position, &Update::output);
    const bool is_update = update != plan.updates.end();
    const Tensor* updated =
        is_update && sizes.evaluate(update->fits) != 0 ? &wishes.inputs[update->input] : nullptr;
    const auto given = wishes.buffers.find(position);
    const bool is_given = given != wishes.buffers.end();
    const bool takes_given = is_given && given->second.memory() == Memory::kDevice &&
                             given->second.bytes() >= bytes && !wishes.may_run_again;
    fills_buffers_ &= takes_given || !is_given;
    const Memory memory = is_given ? given->second.memory() : wishes.results;

    Place& place = places_.emplace_back();
    place.result = takes_given ? Allocation{span_of(given->second), nullptr, given->second.owner()}
                               : allocate(bytes, memory);
    // Kernels come back to an update, which would be slow in the host's memory.
    const bool is_direct =
        takes_given ? can_write(given->second, wishes, updated) : memory == Memory::kDevice || !is_update;
    place.written = is_direct ? place.result : allocate(bytes, Memory::kDevice);
    place.copied_bytes = is_direct ? 0 : bytes;
    const bool is_in_place =
        updated != nullptr && is_direct && takes_given && overlap(*updated, given->second);
    if (is_update) sizes.bind(update->is_in_place, is_in_place ? 1 : 0);
  }
}

void OutputPlaces::add_addresses(std::vector<uint64_t>& ports) const {
  for (const Place& place : places_) ports.push_back(place.written.span.address);
}

void OutputPlaces::queue_copies(Queue& queue) const {
  for (const auto& [written, result, bytes] : places_) {
    if (bytes > 0) queue.copy({result.span.address, bytes}, {written.span.address, bytes});
  }
}

}  // namespace dg::gpu
