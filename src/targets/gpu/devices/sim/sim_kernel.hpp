#pragma once

#include <memory>
#include <mutex>
#include <span>
#include <string>

#include "targets/gpu/device/device.hpp"
#include "targets/gpu/devices/sim/block_runner.hpp"

namespace dg::gpu::sim {

// A shared object from the simulator's compiler.
class SimKernel final : public Kernel {
 public:
  SimKernel(const std::string& code, std::string name, Architecture architecture);

  size_t word_count() const { return entry_->word_count; }
  // Throws DeviceError for a launch that a GPU would refuse, or that does not match the kernel's declaration.
  void check_launch(const Grid& grid, size_t word_count) const;
  // Throws DeviceError at the first fault.
  void run(const Grid& grid, std::span<const uint64_t> words, Shuffler& shuffler) const;

 private:
  std::string name_;
  Architecture architecture_;
  std::shared_ptr<void> library_;
  const dgk::platform::Entry* entry_ = nullptr;
  std::span<std::byte> static_shared_;
  mutable std::mutex running_;  // its shared variables exist once
};

}  // namespace dg::gpu::sim
