#include "engine/targets.hpp"

#include <absl/strings/numbers.h>

#include <mutex>

#include "base/error.hpp"
#include "base/log.hpp"
#include "targets/cpu/cpu_target.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/execution/runner.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/ref/ref_target.hpp"

namespace dg {
namespace {

void copy_on(gpu::Device& device, const Tensor& from, const Tensor& to) {
  const std::unique_ptr<gpu::Queue> queue = device.make_queue(nullptr);
  queue->copy(gpu::span_of(to), gpu::span_of(from));
  queue->wait();
}

ChosenTarget on_device(const std::string& name, const std::shared_ptr<gpu::Device>& device) {
  return {.name = name,
          .backend = device->info().backend,
          .ordinal = device->info().ordinal,
          .target = gpu::make_target(device),
          .device = device,
          .holds = [device](const void* pointer) { return device->holds(pointer); },
          .copy_on_device = [device](const Tensor& from, const Tensor& to) { copy_on(*device, from, to); },
          .wait_for = [device](void* stream) { device->make_queue(stream)->wait(); },
          .synchronize = [device] { device->synchronize(); }};
}

ChosenTarget for_architecture(const std::string& name, const std::string& architecture) {
  if (gpu::gpu_present()) {
    const std::shared_ptr<gpu::Device> device = gpu::open_gpu();
    if (device->compiler()->architecture().name == architecture) return on_device(name, device);
  }
  const std::shared_ptr<const gpu::Compiler> compiler = gpu::open_compiler(architecture);
  return {.name = name,
          .backend = compiler->architecture().vendor == gpu::Vendor::kAmd ? "hip" : "cuda",
          .target = gpu::make_offline_target(compiler)};
}

ChosenTarget fastest_target() {
  std::vector<std::string> problems;
  const auto try_to_open = [&](const std::string& name) -> std::optional<ChosenTarget> {
    try {
      return open_target(name);
    } catch (const DeviceError& problem) {
      problems.emplace_back(problem.what());
      return std::nullopt;
    }
  };
  if (std::optional<ChosenTarget> gpu = try_to_open("gpu")) return *gpu;
  std::optional<ChosenTarget> host = try_to_open("cpu");
  if (!host) host = open_target("ref");
  static std::once_flag said;
  std::call_once(said, log, LogLevel::kWarn,
                 cat("falling back to the ", host->name, " target: ", join(problems, "; ")));
  return *host;
}

}  // namespace

Tensor ChosenTarget::to_host(const Tensor& tensor, std::optional<void*> stream) const {
  if (stream && wait_for && tensor.memory() == Memory::kDevice) wait_for(*stream);
  return target->to_host(tensor);
}

ChosenTarget open_target(const std::string& name) {
  if (name == "auto") return fastest_target();
  if (name == "cpu") return {.name = name, .backend = name, .target = cpu::make_target()};
  if (name == "ref") return {.name = name, .backend = name, .target = make_ref_target()};

  const size_t colon = name.find(':');
  const std::string kind = name.substr(0, colon);
  const std::string detail = colon == std::string::npos ? "" : name.substr(colon + 1);
  if (kind == "sim") return on_device(name, gpu::open_simulator(detail));
  if (kind != "gpu") {
    throw InputError() << "there is no target '" << name << "'; the targets are auto, gpu, cpu, ref and sim";
  }
  int ordinal = 0;
  if (detail.empty() || absl::SimpleAtoi(detail, &ordinal)) return on_device(name, gpu::open_gpu(ordinal));
  return for_architecture(name, detail);
}

}  // namespace dg
