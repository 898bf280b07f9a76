#include "base/switches.hpp"
#include "targets/gpu/device/architectures.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/devices/probes.hpp"

namespace dg::gpu {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

class OfflineCompiler : public testing::TestWithParam<std::string> {
 protected:
  // tools/build.sh installs a hipRTC, but neither NVRTC nor the newer hipRTC that gfx1100 needs.
  void SetUp() override {
    try {
      compiler = open_compiler(GetParam());
    } catch (const DeviceError& error) {
      if (GetParam() == "gfx90a") throw;
      GTEST_SKIP() << error.what();
    }
  }

  std::shared_ptr<const Compiler> compiler;
};
DG_TEST_ON(OfflineCompiler, "sm_75", "sm_90", "gfx90a", "gfx1100");

TEST_P(OfflineCompiler, CompilesAllOfThePlatform) {
  for (const KernelSource& source : {wave_probe(), atomics_probe(), bits_probe(), rounding_probe(),
                                     math_probe("f32"), math_probe("f64"), block_probe()}) {
    const std::string code = compiler->compile(source);
    EXPECT_THAT(code.substr(0, 4), "\177ELF");
    EXPECT_EQ(code.find("dg_fault"), std::string::npos);
  }
}

TEST_P(OfflineCompiler, ACheckedKernelHasAnotherKeyAndAFaultRecord) {
  const std::string unchecked = kernel_key(*compiler, wave_probe());
  const ScopedSwitch debug("GPU_DEBUG", "1");
  EXPECT_NE(kernel_key(*compiler, wave_probe()), unchecked);
  EXPECT_NE(compiler->compile(wave_probe()).find("dg_fault"), std::string::npos);
}

TEST_P(OfflineCompiler, CompilesAClusterCheckedAndUnchecked) {
  if (compiler->architecture().cluster_blocks == 1) GTEST_SKIP() << "it has no clusters";
  const KernelSource source = {"probe", R"(#define DG_CLUSTER 4
#include "kernels/cluster.hpp"
DG_KERNEL(probe, 2048, 1) {
  Vec<Sum<f64>, 1> total = {{Sum<f64>::of(thread_id(), 0)}};
  ClusterTeam<2048>().join(total);
  *global_pointer<f64>(words[0]) = total.v[0].result();
})"};
  for (const char* checked : {"0", "1"}) {
    const ScopedSwitch debug("GPU_DEBUG", checked);
    EXPECT_THAT(compiler->compile(source).substr(0, 4), "\177ELF");
  }
}

TEST_P(OfflineCompiler, AnErrorCarriesTheLog) {
  EXPECT_THAT(
      error_of([&] { compiler->compile(probe_source("DG_KERNEL(probe, 1, 0) { no_such_function(); }")); }),
      testing::AllOf(HasSubstr("cannot compile kernel probe for " + GetParam()),
                     HasSubstr("no_such_function")));
}

TEST(RequireGpu, MakesItsAbsenceAnErrorThatIsNoDeviceError) {
  const ScopedSwitch other_vendor("GPU_BACKEND", survey_backends().front().devices.empty() ? "cuda" : "hip");
  const ScopedSwitch optional("REQUIRE_GPU", "0");
  if (gpu_present()) GTEST_SKIP() << "this machine has both vendors' GPUs";
  EXPECT_THROW(open_gpu(), DeviceError);
  const ScopedSwitch required("REQUIRE_GPU", "1");
  EXPECT_THROW(gpu_present(), InputError);
  EXPECT_THROW(open_gpu(), InputError);
}

TEST(CudaLibraries, NoneIsNewerThanTheDriver) {
  EXPECT_THAT(cuda_library_names("libcublasLt", 12), testing::ElementsAre("libcublasLt.so.12"));
  EXPECT_THAT(cuda_library_names("libcublasLt", 14),
              testing::ElementsAre("libcublasLt.so.13", "libcublasLt.so.12"));
}

TEST(Architectures, AnUnknownNameIsAnErrorThatListsTheKnownOnes) {
  for (const char* name : {"gfx9", "gfx90a -O0", "sm_1", "sm_+90", "--help", ""}) {
    EXPECT_THAT(
        error_of([&] { open_compiler(name); }),
        testing::AllOf(StartsWith(cat("unknown GPU architecture '", name, "'")), HasSubstr("gfx90a")));
  }
  EXPECT_EQ(open_simulator("gfx90a:sramecc+:xnack-"), open_simulator());
}

TEST(Architectures, OneThatTheListLacksHasWhatItsGenerationHas) {
  const Architecture nvidia = infer_architecture("sm_107");
  EXPECT_EQ(nvidia.matrix_unit, MatrixUnit::kMma);
  EXPECT_TRUE(nvidia.async_copies && nvidia.dependent_launch && !nvidia.warpgroup_mma);
  EXPECT_FALSE(infer_architecture("sm_88").dependent_launch);
  const Architecture amd = infer_architecture("gfx1250:xnack-");
  EXPECT_EQ(std::tie(amd.name, amd.vendor, amd.wave_size), std::tuple("gfx1250", Vendor::kAmd, 32));
  // Every hipRTC knows this one.
  EXPECT_EQ(open_compiler("gfx902")->compile(wave_probe()).substr(0, 4), "\177ELF");
  EXPECT_EQ(open_compiler("gfx902")->architecture().wave_size, 64);
}

TEST(Architectures, OneThatIsTooNewForHiprtcIsAnErrorAndNotItsCrash) {
  for (const char* name : {"gfx942", "gfx950", "gfx1100", "gfx1153", "gfx1201", "gfx1250", "gfx9999"}) {
    try {
      EXPECT_EQ(open_compiler(name)->compile(bits_probe()).substr(0, 4), "\177ELF");
    } catch (const DeviceError& error) {
      EXPECT_THAT(error.what(), HasSubstr(cat("cannot compile for ", name, "; install a newer ROCm")));
    }
  }
}

}  // namespace
}  // namespace dg::gpu
