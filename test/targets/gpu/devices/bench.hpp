#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "base/error.hpp"
#include "support/tensors.hpp"
#include "targets/gpu/device/kernel_cache.hpp"
#include "targets/gpu/devices/devices.hpp"

namespace dg::gpu {

// `text` defines the kernel called `probe`.
inline KernelSource probe_source(const std::string& text, const std::string& header = "platform") {
  return {"probe", cat("#include \"kernels/", header, ".hpp\"\nusing namespace dgk;\n", text)};
}

// A device with a queue, for running small kernels.
class Bench {
 public:
  explicit Bench(std::shared_ptr<Device> opened = open_simulator())
      : device(std::move(opened)), queue(device->make_queue()) {}

  int wave_size() const { return device->compiler()->architecture().wave_size; }

  std::shared_ptr<const Kernel> load(const KernelSource& source) const {
    return device->load(compile_kernels(*device->compiler(), {&source, 1}, nullptr).front(), source.name);
  }

  template <class T>
  Allocation upload(const std::vector<T>& values) const {
    Allocation allocation = device->allocate(values.size() * sizeof(T));
    queue->upload(allocation.span, values.data());
    return allocation;
  }

  template <class T>
  std::vector<T> download(const Allocation& allocation) const {
    std::vector<T> values(allocation.span.bytes / sizeof(T));
    queue->download(values.data(), allocation.span);
    queue->wait();
    return values;
  }

  // The kernel's two words are the address and the number of the values, which it changes in place.
  template <class T>
  std::vector<T> run(const KernelSource& source, const Grid& grid, const std::vector<T>& values) const {
    const std::shared_ptr<const Kernel> kernel = load(source);
    const Allocation memory = upload(values);
    queue->launch(*kernel, grid, std::vector<uint64_t>{memory.span.address, values.size()});
    return download<T>(memory);
  }

  std::shared_ptr<Device> device;
  std::unique_ptr<Queue> queue;
};

// The parameter is an architecture to simulate, or "gpu" for the machine's own.
class OnEachDevice : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "gpu" && !gpu_present()) GTEST_SKIP() << "there is no GPU";
    bench.emplace(GetParam() == "gpu" ? open_gpu() : open_simulator(GetParam()));
  }

  std::optional<Bench> bench;
};

#define DG_TEST_ON(suite, ...)                                      \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::Values(__VA_ARGS__), \
                           [](const auto& test) { return test.param; })

using test::error_of;

}  // namespace dg::gpu
