// Neither the number of a trip nor a condition that always holds is worth a tensor.

#include <algorithm>

#include "fusion/plan.hpp"
#include "ir/builder.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"

namespace dg::fusion {
namespace {

// A row that the trip picks needs no check, and so need not be stored for one.
void slice_by_trip(Module& body, const Dim& trip, const Dim& trips) {
  const Dim in_range = Dim::symbol("trip", trip.interval(), trips - 1);
  for (size_t i = 0, count = body.instructions.size(); i < count; ++i) {
    Instruction& instruction = *body.instructions[i];
    if (const std::optional<op::Sizes> tracked = as_sizes(instruction)) {
      instruction.op = *tracked;
      instruction.inputs.clear();
    }
    const auto* gather = instruction.as<op::Gather>();
    if (gather == nullptr || gather->batch > 0 || instruction.inputs[1].count() != 1) continue;
    const std::optional<std::vector<Dim>> index = tracked_elements(instruction.inputs[1]);
    if (!index) continue;
    const Dim at = substitute(index->front(), trip, in_range);
    if (!provably(less_equal(0, at)) || !provably(less(at, instruction.inputs[0].dim(gather->axis))))
      continue;
    Instruction& slice =
        body.append({.op = op::Slice{.axis = gather->axis, .start = index->front(), .count = 1},
                     .inputs = {instruction.inputs[0]},
                     .origins = instruction.origins,
                     .position = instruction.position - 1});
    slice.infer();
    instruction.op = op::Reshape{instruction.types[0].shape};
    instruction.inputs = {slice.result()};
  }
}

}  // namespace

void fuse_body(Instruction& loop, const std::function<void(Module&)>& fuse) {
  Module& body = loop.modules[0];
  const Dim& trips = loop.as<op::Loop>()->trips;
  const int64_t most = trips.interval().max;
  const int64_t last = most > most_iterations() ? most_iterations() : std::max<int64_t>(most, 2) - 1;
  Instruction reading = {
      .op = op::ReadSize{0, last}, .inputs = {body.parameters[0]}, .origins = loop.origins};
  reading.infer();
  body.parameters[0].instruction->op = op::Sizes{reading.symbols};
  body.parameters.erase(body.parameters.begin());
  const bool always_goes_on = !op::may_stop_early(body);
  if (always_goes_on) body.outputs.erase(body.outputs.begin());
  slice_by_trip(body, reading.symbols[0], trips);
  tidy(body);

  fuse(body);

  if (always_goes_on) body.outputs.insert(body.outputs.begin(), Builder(body).scalar(DType::kBool, 1));
  reading.inputs = {body.add_parameter("trip", {DType::kI64})};
  std::rotate(body.parameters.begin(), body.parameters.end() - 1, body.parameters.end());
  body.append(std::move(reading));
  reorder(body);
}

}  // namespace dg::fusion
