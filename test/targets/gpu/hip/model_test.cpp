#include "base/switches.hpp"
#include "onnx/import.hpp"
#include "onnx/tensor_file.hpp"
#include "passes/pipeline.hpp"
#include "targets/gpu/devices/bench.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/hip/stand_in/control.hpp"

namespace dg::gpu {
namespace {

TEST(HipDevice, RunsRetinanetShapesAsOneGraph) {
  const ScopedSwitch untuned("SKIP_BENCHMARKING", "1");
  const std::filesystem::path folder = "examples/retinanet_shapes";
  Module module = onnx::import_model(*onnx::load_model(folder / "model.onnx"));
  optimize(module);
  const std::unique_ptr<Context> context =
      make_target(open_gpu())->compile(std::move(module), {})->make_context();

  for (const char* data : {"test_data_set_0", "test_data_set_1"}) {
    const auto read = [&](const char* name) { return onnx::read_tensor_file(folder / data / name).tensor; };
    const int graphs_before = hip_stand_in::calls_of("hipGraphLaunch");
    const test::Tensors results = context->run(test::Tensors{read("input_0.pb")});
    EXPECT_TRUE(
        test::same_tensors(results, {read("output_0.pb"), read("output_1.pb"), read("output_2.pb")}, 1e-3));
    EXPECT_EQ(hip_stand_in::calls_of("hipGraphLaunch") - graphs_before, 1);
    EXPECT_EQ(context->stats().host_syncs, 0);
  }
}

}  // namespace
}  // namespace dg::gpu
