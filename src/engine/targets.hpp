#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/target.hpp"

namespace dg {
namespace gpu {
class Device;
}

// A target, with what its users need to know about it.
struct ChosenTarget {
  std::string name;     // as `open_target` takes it; never "auto"
  std::string backend;  // cuda, hip, sim, cpu or ref
  int ordinal = 0;      // of a GPU
  std::shared_ptr<const Target> target;
  std::shared_ptr<gpu::Device> device;  // null if it has none
  // Whether a caller's pointer is into device memory. Null if the target computes in host memory.
  std::function<bool(const void*)> holds;
  // Between two tensors of one size in device memory, after the work on the default stream. Null likewise.
  std::function<void(const Tensor& from, const Tensor& to)> copy_on_device;
  // Returns once the work on a caller's stream has ended. Null likewise.
  std::function<void(void* stream)> wait_for;
  // Returns once all work on the device has ended, on any stream. Null likewise.
  std::function<void()> synchronize;

  // As the target's, but a tensor in device memory is read only after the work on `stream`, if one is given.
  Tensor to_host(const Tensor& tensor, std::optional<void*> stream) const;

  // The oracle runs a model as it was imported.
  bool runs_passes() const { return backend != "ref"; }
};

// Takes "auto" (the GPU, or else the host with a warning), "gpu", "gpu:ORDINAL", "gpu:ARCHITECTURE" (which
// need not be present), "sim", "sim:ARCHITECTURE", "cpu" or "ref". Throws InputError or DeviceError.
ChosenTarget open_target(const std::string& name);

}  // namespace dg
