#include "engine/output_buffers.hpp"

#include <algorithm>

#include "base/error.hpp"

namespace dg {

void check_output_buffers(const OutputBuffers& buffers, const std::vector<Port>& ports,
                          const ChosenTarget& target) {
  const auto is_tensor = [](const Port& port) {
    return !port.container.sequence && !port.container.optional;
  };
  if (!buffers.empty() && !std::ranges::all_of(ports, is_tensor))
    throw InputError()
        << "a model with a sequence or an optional among its outputs takes no buffers for them";
  for (const auto& [position, buffer] : buffers) {
    const Port& port = ports.at(position);
    if (buffer.dtype() != port.dtype)
      throw InputError() << "the buffer for output '" << port.name << "' is " << buffer.dtype() << ", not "
                         << port.dtype;
    if (buffer.memory() == Memory::kDevice && !target.holds)
      throw InputError() << "the buffer for output '" << port.name
                         << "' is in device memory, but the target is " << target.name;
    for (const auto& [earlier, other] : buffers) {
      if (earlier < position && overlap(buffer, other))
        throw InputError() << "the buffers for outputs '" << ports[earlier].name << "' and '" << port.name
                           << "' overlap";
    }
  }
}

void deliver(std::vector<Tensor>& results, const OutputBuffers& buffers, const std::vector<Port>& ports,
             const ChosenTarget& target) {
  for (const auto& [position, buffer] : buffers) {
    if (results[position].count() > buffer.count())
      throw InputError() << "output '" << ports[position].name << "' is " << results[position].extents()
                         << ", but its buffer has room for " << buffer.count() << " elements";
  }
  // A result may be an input as it lies, which another's copy could overwrite.
  for (Tensor& result : results) {
    const auto is_overwritten = [&](const auto& entry) { return overlap(entry.second, result); };
    if (result.memory() == Memory::kHost && std::ranges::any_of(buffers, is_overwritten))
      result = result.copy();
  }
  for (const auto& [position, buffer] : buffers) {
    Tensor& result = results[position];
    const Tensor place(buffer.dtype(), result.extents(), buffer.data(), buffer.memory(), buffer.owner());
    if (place.data() != result.data() && place.bytes() > 0) {
      if (place.memory() == Memory::kDevice) {
        target.copy_on_device(target.target->to_target(result), place);
      } else {
        std::copy_n(target.target->to_host(result).data(), place.bytes(), place.data());
      }
    }
    result = place;
  }
}

}  // namespace dg
