#include <cmath>
#include <iostream>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "base/text.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/solvers/cases.hpp"

namespace dg::gpu {
namespace {

// Whether the program gives NaN in every result when every element of its input is NaN.
bool keeps_nan(const Case& problem, const Executable& program) {
  const test::Tensors inputs = problem.inputs();
  for (int64_t i = 0; i < inputs[0].count(); ++i) inputs[0].set_float(i, NAN);
  return test::same_tensors(program.make_context()->run(inputs), test::run(problem.module(), inputs));
}

class LibraryOnGpu : public testing::TestWithParam<std::string> {};

// Forced, a library shows what it does, which is printed. The tuner must not take one that loses NaN.
TEST_P(LibraryOnGpu, NoActivationLosesNan) {
  if (!gpu_present()) GTEST_SKIP() << "there is no GPU";
  const std::shared_ptr<Device> device = open_gpu();
  if (device->info().backend != "cuda") GTEST_SKIP() << "the GPU is not NVIDIA's";
  if (const std::string missing = missing_library(GetParam()); !missing.empty()) GTEST_SKIP() << missing;
  using enum Ending::Activation;
  int offered = 0;
  for (const DType dtype : {DType::kF16, DType::kF32}) {
    for (const auto activation : {kNone, kRelu, kLeakyRelu, kClip, kSigmoid, kSilu}) {
      Case problem = {.dtype = dtype,
                      .batch = GetParam() == "cudnn" ? 4 : 256,
                      .channels = GetParam() == "cudnn" ? 64 : 512,
                      .filters = 64};
      problem.epilogue = {.bias = true, .activation = activation};
      if (GetParam() == "cudnn") problem.axes.assign(2, {.input = 8, .output = 8, .taps = 3, .pad = 1});
      const std::vector<std::string> names =
          problem.candidates(GetParam(), *device->compiler(), device.get());
      if (names.empty()) continue;
      ++offered;
      const std::string label = cat(dtype, ", activation ", static_cast<int>(activation));
      try {
        const ScopedSwitch force("FORCE_SOLVERS", names.front());
        const bool keeps = keeps_nan(problem, *make_target(device)->compile(problem.module(), {}));
        std::cout << label << ": " << names.front() << (keeps ? " keeps NaN\n" : " loses NaN\n");
      } catch (const DeviceError& refusal) {
        std::cout << label << ": " << refusal.what() << '\n';
      }
      // Only the slow plain kernel is left to beat.
      const ScopedSwitch rivals("DISABLE_SOLVERS", "gemv,depthwise,grouped,fma,mma,wgmma,bulk");
      const auto tuned = make_target(device)->compile(problem.module(), {.exhaustive_tune = true});
      EXPECT_TRUE(keeps_nan(problem, *tuned)) << label << ", by " << solver_of(*tuned);
    }
  }
  EXPECT_GT(offered, 0);
}

INSTANTIATE_TEST_SUITE_P(Real, LibraryOnGpu, testing::Values("cudnn", "cublaslt"),
                         [](const auto& test) { return "gpu_" + test.param; });

}  // namespace
}  // namespace dg::gpu
