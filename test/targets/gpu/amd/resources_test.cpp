#include "onnx/import.hpp"
#include "passes/pipeline.hpp"
#include "targets/gpu/devices/bench.hpp"
#include "targets/gpu/gpu_target.hpp"

// Compiles whole models for AMD's GPUs with the real hipRTC, and reads what each kernel needs of the
// hardware.
namespace dg::gpu {
namespace {

// A code object's metadata is a MessagePack map, in which a key's text is followed directly by its value.
std::string_view value_of(std::string_view code, const std::string& key) {
  const size_t found = code.find(key);
  if (found == std::string_view::npos) throw InternalError() << "the code object has no " << key;
  return code.substr(found + key.size());
}

uint64_t number_of(std::string_view code, const std::string& key) {
  constexpr uint8_t kOneByteFollows = 0xcc;
  const std::string_view value = value_of(code, key);
  const uint8_t tag = value[0];
  if (tag < kOneByteFollows) return tag;
  uint64_t number = 0;
  for (const uint8_t byte : value.substr(1, 1 << (tag - kOneByteFollows))) number = number << 8 | byte;
  return number;
}

std::string symbol_of(std::string_view code) {
  const std::string_view value = value_of(code, "\xa7.symbol");
  const size_t tag_bytes = value[0] == '\xd9' ? 2 : 1;
  return std::string(value.substr(tag_bytes, value.find(".kd") - tag_bytes));
}

std::vector<std::string> excesses(const std::string& code, const Architecture& architecture) {
  std::vector<std::string> found;
  const auto limit = [&](const std::string& key, uint64_t most) {
    const uint64_t number = number_of(code, key);
    if (number > most) found.push_back(cat(symbol_of(code), ": ", key, " is ", number));
  };
  limit(".vgpr_spill_count", 0);
  // Arrays and scalar registers count here if they go to memory; the latter usually fit in a vector register.
  limit(".private_segment_fixed_size", 0);
  limit(".group_segment_fixed_size", architecture.shared_bytes);
  return found;
}

class AmdKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    try {
      compiler_ = open_compiler(GetParam());
    } catch (const DeviceError& error) {
      if (GetParam() != "gfx942" && GetParam() != "gfx1100") throw;
      GTEST_SKIP() << error.what();
    }
  }

  void expect_kernels_fit(const std::string& model) const {
    Module module = onnx::import_model(*onnx::load_model(model));
    optimize(module);
    int kernels = 0;
    for (const auto& [key, code] :
         make_offline_target(compiler_)->compile(std::move(module), {})->artifacts()) {
      if (!code.starts_with("\177ELF")) continue;
      ++kernels;
      EXPECT_EQ(number_of(code, ".wavefront_size"), compiler_->architecture().wave_size);
      EXPECT_THAT(excesses(code, compiler_->architecture()), testing::IsEmpty());
    }
    EXPECT_GT(kernels, 3);
  }

 private:
  std::shared_ptr<const Compiler> compiler_;
};
DG_TEST_ON(AmdKernels, "gfx803", "gfx908", "gfx90a", "gfx1030", "gfx942", "gfx1100");

TEST_P(AmdKernels, OfRetinanetShapesFitTheHardware) {
  expect_kernels_fit("examples/retinanet_shapes/model.onnx");
}
TEST_P(AmdKernels, OfRetinanetPostFitTheHardware) { expect_kernels_fit(DG_RETINANET_POST); }

TEST(AmdResources, ASpillIsNoticed) {
  const std::shared_ptr<const Compiler> compiler = open_compiler("gfx90a");
  const std::string code = compiler->compile(probe_source(R"(
    DG_KERNEL(probe, 1024, 1) {
      volatile f32* data = (f32*)words[0] + thread_id();
      f32 held[160];
      DG_UNROLL
      for (f32& value : held) value = *data;
      DG_UNROLL
      for (const f32 value : held) *data = value;
    })"));
  EXPECT_THAT(excesses(code, compiler->architecture()),
              testing::Contains(testing::StartsWith("probe: .vgpr_spill_count is ")));
}

}  // namespace
}  // namespace dg::gpu
