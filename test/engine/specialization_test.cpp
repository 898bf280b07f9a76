#include "engine/specialization.hpp"

#include <gmock/gmock.h>

namespace dg {
namespace {

TEST(Specialization, ADeviceInputIsReadAfterTheWorkOnTheCallersStream) {
  ChosenTarget target = open_target("ref");
  std::vector<void*> awaited;
  target.wait_for = [&](void* stream) { awaited.push_back(stream); };
  const Recipe recipe = {.model = onnx::load_model("test/api/pick.onnx")};
  const std::unique_ptr<Context> context = specialize_at_run_time(recipe, "at", target)->make_context();

  int64_t at = 0;
  const std::vector<Tensor> inputs = {Tensor::zeros(DType::kF32, {1}),
                                      Tensor(DType::kI64, {1}, &at, Memory::kDevice)};
  int stream = 0;
  // The ref target refuses device memory, but only once the value has chosen a variant.
  EXPECT_THROW(context->run(inputs, {.stream = &stream}), InputError);
  EXPECT_EQ(awaited, std::vector<void*>{&stream});
}

}  // namespace
}  // namespace dg
