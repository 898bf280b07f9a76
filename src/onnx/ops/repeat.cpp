#include "onnx/ops/repeat.hpp"

#include "ir/ops/control.hpp"
#include "onnx/lowering.hpp"

namespace dg::onnx {
namespace {

constexpr int64_t kMostWrittenSteps = 4;

Values write_out(Builder& builder, int64_t trips, Values carried, const Values& invariant,
                 const RepeatedStep& step) {
  std::vector<Values> items;
  for (int64_t trip = 0; trip < trips; ++trip) {
    const Values results = step(size_as(builder, trip), followed_by(carried, invariant));
    std::copy_n(results.begin(), carried.size(), carried.begin());
    items.resize(results.size() - carried.size());
    for (size_t item = 0; item < items.size(); ++item) items[item].push_back(results[carried.size() + item]);
  }
  for (const Values& parts : items) carried.push_back(stack(builder, parts, 0));
  return carried;
}

Module loop_body(const Origins& origins, const Values& inputs, size_t carried, const RepeatedStep& step) {
  Module body;
  Builder builder(body);
  builder.origins = origins;
  const Expr iteration(builder, body.add_parameter("iteration", {DType::kI64, {}}));
  Values parameters;
  for (const Value input : inputs) {
    parameters.push_back(body.add_parameter(cat("value", parameters.size()), input.type()));
  }
  Values results = step(iteration, parameters);
  for (size_t i = 0; i < carried; ++i) results[i] = builder.reshape(results[i], inputs[i].shape());
  body.outputs = followed_by({builder.scalar(DType::kBool, 1)}, results);
  return body;
}

}  // namespace

Values repeat(Builder& builder, const Dim& trips, Values carried, const Values& invariant,
              const RepeatedStep& step) {
  if (trips.is_constant() && trips.interval().within({1, kMostWrittenSteps})) {
    return write_out(builder, trips.constant(), std::move(carried), invariant, step);
  }
  const Values inputs = followed_by(carried, invariant);
  std::vector<Module> body;
  body.push_back(loop_body(builder.origins, inputs, carried.size(), step));
  const op::Loop loop = {trips, static_cast<int64_t>(carried.size())};
  Values results = builder.add_instruction(loop, inputs, std::move(body)).results();
  for (size_t i = carried.size(); i < results.size(); ++i) {
    results[i] =
        builder.reshape(results[i], joined({trips}, axes_of(results[i].shape(), 1, results[i].rank())));
  }
  return results;
}

}  // namespace dg::onnx
