#pragma once

#include <map>
#include <vector>

#include "engine/signature.hpp"
#include "engine/targets.hpp"

// The caller's memory for the results of a run.
namespace dg {

using OutputBuffers = std::map<size_t, Tensor>;

// Throws InputError for all that is wrong with them before the run.
void check_output_buffers(const OutputBuffers& buffers, const std::vector<Port>& ports,
                          const ChosenTarget& target);

// Copies the results that are not there yet, and has `results` view the buffers. If one does not fit, it
// throws InputError and copies none.
void deliver(std::vector<Tensor>& results, const OutputBuffers& buffers, const std::vector<Port>& ports,
             const ChosenTarget& target);

}  // namespace dg
