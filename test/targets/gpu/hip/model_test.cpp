#include "base/switches.hpp"
#include "ir/text.hpp"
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

TEST(HipDevice, ALargeHostInputIsTakenWithoutAWait) {
  const std::unique_ptr<Context> context =
      make_target(open_gpu())
          ->compile(parse_module("graph(%x: f32[300000]) { %y = neg(%x) return %y }"), {})
          ->make_context();
  for (const uint64_t seed : {1, 2}) {
    const test::Tensors inputs = {test::seeded(DType::kF32, {300000}, seed)};
    const double last = inputs[0].float_at(299999);
    const int waits_before = hip_stand_in::calls_of("hipStreamSynchronize");
    context->start(inputs, {});
    EXPECT_EQ(hip_stand_in::calls_of("hipStreamSynchronize"), waits_before);
    inputs[0].set_float(299999, 7);
    EXPECT_EQ(context->finish()[0].float_at(299999), -last);
    EXPECT_EQ(context->stats().host_syncs, 0);
  }
}

TEST(HipDevice, AnUploadThatWaitsIsCounted) {
  const Bench bench(open_gpu());
  const int before = hip_stand_in::calls_of("hipStreamSynchronize");
  const Allocation large = bench.upload(std::vector<char>(100'000));
  const std::vector<char> small(60'000);
  for (int i = 0; i < 5; ++i) bench.queue->upload({large.span.address, small.size()}, small.data());
  EXPECT_EQ(bench.queue->counters().waits, 2);
  EXPECT_EQ(hip_stand_in::calls_of("hipStreamSynchronize") - before, 2);
  bench.queue->wait();
}

}  // namespace
}  // namespace dg::gpu
