#include <gmock/gmock.h>

#include <dynagraph/dynagraph.hpp>
#include <thread>

#include "verify/data_set.hpp"

namespace dynagraph {
namespace {

constexpr const char* kFolder = "examples/retinanet_shapes";

using Bytes = std::vector<std::string>;

Bytes detect(const program& detector, const dg::Tensor& image) {
  const program_parameter_shapes inputs = detector.get_parameter_shapes();
  Bytes outputs;
  for (const argument& output : detector.eval({{inputs.names().front(), {inputs.front(), image.data()}}})) {
    outputs.emplace_back(output.data(), output.get_shape().bytes());
  }
  return outputs;
}

// The threads' first runs also meet where weights are packed and recordings made.
void expect_same_bits_from_threads(const target& where, const compile_options& options) {
  const auto compiled = [&] {
    program detector = parse_onnx(std::string(kFolder) + "/model.onnx");
    detector.compile(where, options);
    return detector;
  };
  const program alone = compiled();
  std::vector<std::pair<dg::Tensor, Bytes>> scenes;
  for (const std::filesystem::path& folder : dg::find_data_sets(kFolder)) {
    const dg::Tensor image = dg::read_numbered_tensors(folder, "input").front();
    scenes.emplace_back(image, detect(alone, image));
  }
  ASSERT_NE(scenes[0].second, scenes[1].second);

  const program shared = compiled();
  std::vector<std::jthread> threads;
  for (size_t first = 0; first < 4; ++first) {
    threads.emplace_back([&, first] {
      for (size_t run = first; run < first + 6; ++run) {
        const auto& [image, expected] = scenes[run % scenes.size()];
        EXPECT_EQ(detect(shared, image), expected);
      }
    });
  }
}

compile_options with_threads(size_t count) {
  compile_options options;
  options.set_threads(count);
  return options;
}

TEST(SharedDetector, OnOneCpuThreadEach) { expect_same_bits_from_threads(target("cpu"), with_threads(1)); }

TEST(SharedDetector, OnAnOpenMpTeamEach) { expect_same_bits_from_threads(target("cpu"), with_threads(2)); }

TEST(SharedDetector, OnAGpu) {
  std::optional<target> gpu;
  try {
    gpu.emplace("gpu");
  } catch (const device_error& absent) {
    GTEST_SKIP() << absent.what();
  }
  expect_same_bits_from_threads(*gpu, {});
}

}  // namespace
}  // namespace dynagraph
