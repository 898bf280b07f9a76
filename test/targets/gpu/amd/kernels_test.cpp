#include <cstdlib>
#include <set>

#include "base/switches.hpp"
#include "ir/text.hpp"
#include "onnx/import.hpp"
#include "passes/pipeline.hpp"
#include "targets/gpu/amd/machine_code.hpp"
#include "targets/gpu/devices/bench.hpp"
#include "targets/gpu/gpu_target.hpp"

// Compiles the kernels of whole models for AMD's GPUs with the real hipRTC, and reads their machine code.
namespace dg::gpu {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

constexpr const char* kTransformerLayer = R"(
  graph<n in 1..2048>(%x: f16[n, 512], %wq: f16[512, 512], %k: f16[8, n, 64], %v: f16[8, n, 64],
                      %up: f16[2048, 512], %down: f16[512, 2048]) {
    %projected = matmul[transposed_b=true](%x, %wq)
    %heads = reshape[shape={n, 8, 64}](%projected)
    %q = transpose[permutation={1, 0, 2}](%heads)
    %mixed = attention(%q, %k, %v) graph(%products: f32[8, n, n]) { return %products }
    %tokens = transpose[permutation={1, 0, 2}](%mixed)
    %rows = reshape[shape={n, 512}](%tokens)
    %sum = add(%x, %rows)
    %squares = mul(%sum, %sum)
    %total = reduce[axes={1}](%squares)
    %length = sqrt(%total)
    %lengths = broadcast[shape={n, 512}](%length)
    %normed = div(%sum, %lengths)
    %wide = matmul[transposed_b=true](%normed, %up)
    %active = tanh(%wide)
    %back = matmul[transposed_b=true](%active, %down)
    %y = add(%sum, %back)
    return %y
  })";

constexpr const char* kSort = R"(
  graph<n in 0..4000000>(%x: f32[n]) {
    %values, %indices = topk[k=n](%x)
    return %values, %indices
  })";

constexpr const char* kNarrowLayers = R"(
  graph(%x: i8[8, 56, 56, 64], %w: i8[128, 3, 3, 64], %a: f8[2048, 512], %b: f8[512, 512], %row: f16[1, 2048],
        %codes: u8[4096, 1024], %scales: f16[4096, 64], %zero: u8[]) {
    %sums = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={56, 56}, fill=-128](%x, %w)
    %real = convert(%sums)
    %rounded = round(%real)
    %steps = convert[dtype=i8](%rounded)
    %products = matmul[transposed_b=true](%a, %b)
    %narrow = convert[dtype=f8](%products)
    %weights = dequantize[dtype=f16](%codes, %scales, %zero)
    %y = matmul[transposed_b=true](%row, %weights)
    return %steps, %narrow, %y
  })";

constexpr const char* kLoops = R"(
  graph<n in 0..1000>(%lengths: i64[n], %x: f32[64], %last: i64[]) {
    %sums = loop[trips=n](%lengths, %x) graph(%i: i64[], %all: i64[n], %row: f32[64]) {
      %length = gather(%all, %i)
      read_size[low=0, high=64](%length) defines k
      %front = slice[count=k](%row)
      %sum = reduce[axes={0}](%front)
      %on = constant[value=bool[]{1}]()
      return %on, %sum
    }
    %y = loop[carried=1](%x, %last) graph(%j: i64[], %before: f32[64], %end: i64[]) {
      %after = sin(%before)
      %again = less(%end, %j)
      return %again, %after
    }
    return %sums, %y
  })";

// Notes each source, and compiles none.
class SourceCollector final : public Compiler {
 public:
  explicit SourceCollector(Architecture architecture) : architecture_(std::move(architecture)) {}

  const Architecture& architecture() const override { return architecture_; }
  std::string version() const override { return "none"; }
  std::string identity() const override { return "none"; }
  std::string compile(const KernelSource& source) const override {
    sources.push_back(source);
    return "none";
  }

  mutable std::vector<KernelSource> sources;

 private:
  Architecture architecture_;
};

std::vector<KernelSource> sources_of(Module module, const Architecture& architecture) {
  const ScopedSwitch uncached("CACHE_DIR", "/dev/null");
  const ScopedSwitch in_order("GPU_COMPILE_PARALLEL", "1");
  const auto collector = std::make_shared<SourceCollector>(architecture);
  optimize(module);
  std::ignore = make_offline_target(collector)->compile(std::move(module), {});
  return collector->sources;
}

// The first and the last of each name.
std::vector<KernelSource> sample_of(const std::vector<KernelSource>& sources) {
  std::vector<KernelSource> sample;
  for (auto source = sources.begin(); source != sources.end(); ++source) {
    const auto is_alike = [&](const KernelSource& other) { return other.name == source->name; };
    if (std::none_of(sources.begin(), source, is_alike) || std::none_of(source + 1, sources.end(), is_alike))
      sample.push_back(*source);
  }
  return sample;
}

class AmdKernels : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    // Debian's hipRTC knows the older ones. tools/test.sh fetches 6.3, which knows all but gfx950.
    const bool is_old = std::set<std::string>{"gfx803", "gfx908", "gfx90a", "gfx1030"}.contains(GetParam());
    if (!is_old) setenv("ROCM_PATH", DG_NEWER_ROCM, /*replace=*/0);
    try {
      compiler_ = open_compiler(GetParam());
    } catch (const DeviceError& error) {
      if (is_old) throw;
      GTEST_SKIP() << error.what();
    }
  }

  void expect_no_flaws(Module module) const {
    const Architecture& architecture = compiler_->architecture();
    std::vector<KernelSource> sources = sources_of(std::move(module), architecture);
    EXPECT_GT(sources.size(), 2);
    if (std::getenv("ALL_KERNELS") == nullptr && GetParam() != "gfx942" && GetParam() != "gfx1100")
      sources = sample_of(sources);
    const std::vector<std::string> code = compile_kernels(*compiler_, sources, nullptr);
    for (size_t i = 0; i < sources.size(); ++i) {
      EXPECT_EQ(number_of(code[i], ".wavefront_size"), architecture.wave_size);
      EXPECT_THAT(flaws(sources[i], code[i], architecture), IsEmpty()) << sources[i].text;
    }
  }

 private:
  std::shared_ptr<const Compiler> compiler_;
};
DG_TEST_ON(AmdKernels, "gfx942", "gfx950", "gfx1100", "gfx1151", "gfx1201", "gfx803", "gfx908", "gfx90a",
           "gfx1030");

TEST_P(AmdKernels, OfRetinanetShapes) {
  expect_no_flaws(onnx::import_model(*onnx::load_model("examples/retinanet_shapes/model.onnx")));
}
TEST_P(AmdKernels, OfRetinanetPost) {
  expect_no_flaws(onnx::import_model(*onnx::load_model(DG_RETINANET_POST)));
}
TEST_P(AmdKernels, OfATransformerLayer) { expect_no_flaws(parse_module(kTransformerLayer)); }
TEST_P(AmdKernels, OfNarrowLayers) { expect_no_flaws(parse_module(kNarrowLayers)); }
TEST_P(AmdKernels, OfLoops) { expect_no_flaws(parse_module(kLoops)); }
TEST_P(AmdKernels, OfASort) { expect_no_flaws(parse_module(kSort)); }

// The rest plant flaws, to show that they are noticed.

std::vector<std::string> flaws_of(const std::string& text) {
  const std::shared_ptr<const Compiler> compiler = open_compiler("gfx90a");
  const KernelSource source = probe_source(text, "matrix_units");
  return flaws(source, compile_kernels(*compiler, {&source, 1}, nullptr).front(), compiler->architecture());
}

TEST(AmdFlaws, ASpill) {
  EXPECT_THAT(flaws_of(R"(
    DG_KERNEL(probe, 1024, 1) {
      volatile f32* data = global_pointer<f32>(words[0]) + thread_id();
      f32 held[160];
      DG_UNROLL
      for (f32& value : held) value = *data;
      DG_UNROLL
      for (const f32 value : held) *data = value;
    })"),
              testing::IsSupersetOf(
                  {StartsWith(".vgpr_spill_count is "), StartsWith(".private_segment_fixed_size is ")}));
}

TEST(AmdFlaws, AFlatAccessAndAnIdleMatrixUnit) {
  EXPECT_THAT(flaws_of("DG_KERNEL(probe, 64, 1) { ((i32*)words[0])[thread_id()] = Mfma::down(); }"),
              ElementsAre("a flat access", "no matrix instruction"));
}

TEST(AmdFlaws, AWaitBeforeTheProducts) {
  EXPECT_THAT(flaws_of(R"(
    DG_KERNEL(probe, 256, 2) {
      f32* data = global_pointer<f32>(words[0]) + thread_id();
      f32 sums[4] = {};
      for (u64 step = 0; step < words[1]; ++step) {
        sync_block();
        const Vec<f32, 1> operand = {{data[256 * step]}};
        mfma(sums, operand, operand);
      }
      *data = sums[0];
    })"),
              ElementsAre("a wait for loads before the products"));
}

}  // namespace
}  // namespace dg::gpu
