#include "base/error.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/solvers/cases.hpp"

namespace dg::gpu {
namespace {

// An AMD code object's notes are MessagePack, where a number below 128 is the one byte after its key.
bool note_is_zero(const std::string& code, const std::string& key) {
  const size_t at = code.find(key);
  return at != std::string::npos && code[at + key.size()] == 0;
}

// The typical layers of a detector.
std::vector<Case> layers() {
  constexpr Case::Axis kSame = {.input = 100, .output = 100, .taps = 3, .pad = 1};
  constexpr Case::Axis kStem = {.input = 800, .output = 400, .taps = 7, .stride = 2, .pad = 3};
  const Ending ending = {.bias = true, .residual = true, .activation = Ending::Activation::kRelu};
  return {{.dtype = DType::kF16, .channels = 256, .filters = 256, .axes = {kSame, kSame}, .epilogue = ending},
          {.dtype = DType::kF32, .channels = 256, .filters = 256, .axes = {kSame, kSame}, .epilogue = ending},
          {.dtype = DType::kBF16, .channels = 4, .filters = 64, .axes = {kStem, kStem}},
          {.dtype = DType::kF16, .groups = 32, .axes = {kSame, kSame}},
          {.dtype = DType::kI8, .channels = 256, .filters = 256, .axes = {kSame, kSame}, .fill = -128},
          {.dtype = DType::kI8, .batch = 4096, .channels = 768, .filters = 768, .transposed = true},
          {.dtype = DType::kF8, .batch = 4096, .channels = 768, .filters = 768, .transposed = true},
          {.dtype = DType::kF16, .channels = 2048, .filters = 2048, .bits = 4}};
}

class OfflineSolvers : public testing::TestWithParam<std::string> {};

TEST_P(OfflineSolvers, CompileAndSpillNothing) {
  std::shared_ptr<const Compiler> compiler;
  try {
    compiler = open_compiler(GetParam());
  } catch (const DeviceError& error) {
    GTEST_SKIP() << error.what();
  }
  for (const Case& layer : layers()) {
    const std::shared_ptr<const Executable> program =
        make_offline_target(compiler)->compile(layer.module(), {});
    ASSERT_FALSE(program->artifacts().empty());
    if (compiler->architecture().vendor != Vendor::kAmd) continue;
    for (const auto& [key, code] : program->artifacts()) {
      EXPECT_TRUE(note_is_zero(code, ".vgpr_spill_count")) << solver_of(*program);
      EXPECT_TRUE(note_is_zero(code, ".private_segment_fixed_size")) << solver_of(*program);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(For, OfflineSolvers,
                         testing::Values("gfx803", "gfx908", "gfx90a", "gfx1030", "gfx1100", "sm_89",
                                         "sm_90"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace dg::gpu
