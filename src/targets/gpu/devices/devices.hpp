#pragma once

#include <memory>
#include <string>
#include <vector>

#include "targets/gpu/device/device.hpp"

// Finds and opens devices. Opening the same one twice gives the same object.
namespace dg::gpu {

struct BackendStatus {
  std::string backend;
  std::vector<DeviceInfo> devices;
  std::string problem;  // why there are none
};

std::vector<BackendStatus> survey_backends();
// With REQUIRE_GPU, this and open_gpu throw InputError where there is none, which no fallback catches.
bool gpu_present();

// Throws DeviceError, with each back end's problem, if there is no such GPU.
std::shared_ptr<Device> open_gpu(int ordinal = 0);
// Runs kernels on the CPU as that architecture would; "" is the default one. Throws InputError if unknown.
std::shared_ptr<Device> open_simulator(const std::string& architecture = "");
// Waits for all work on each device that has been opened.
void synchronize_open_devices();
// Needs the vendor's compiler library, but no GPU.
std::shared_ptr<const Compiler> open_compiler(const std::string& architecture);

}  // namespace dg::gpu
