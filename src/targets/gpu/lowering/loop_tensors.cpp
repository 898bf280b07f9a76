#include "targets/gpu/lowering/loop_tensors.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"

namespace dg::gpu {
namespace {

// Whether `after` is made by a loop fusion, as `before` with further elements behind it.
bool extends(Value before, Value after) {
  after = op::without_reshapes(after);
  const auto* fusion = after.as<op::Fusion>();
  if (fusion == nullptr || fusion->kind != op::Fusion::Kind::kLoop) return false;
  const Module& region = after.instruction->modules[0];
  Value front = op::without_reshapes(region.outputs[after.index]);
  while (const auto* concat = front.as<op::Concat>()) {
    if (element_count(axes_of(front.shape(), 0, concat->axis)) != 1) return false;
    front = front.input(0);
  }
  const auto parameter = std::ranges::find(region.parameters, op::without_reshapes(front));
  return parameter != region.parameters.end() &&
         op::without_reshapes(after.input(parameter - region.parameters.begin())) == before;
}

}  // namespace

LoopTensors::LoopTensors(PlanBuilder& plan, Bindings& bindings, const Instruction& loop, Dim trip, Dim trips)
    : plan_(plan),
      bindings_(bindings),
      loop_(loop),
      body_(loop.modules[0]),
      carried_(loop.as<op::Loop>()->carried),
      trip_(std::move(trip)),
      trips_(std::move(trips)) {
  for (const Value& input : loop.inputs) inputs_.push_back(bindings.stored.at(input));
  needed_ = inputs_;
  std::vector<std::pair<BufferId, BufferId>> moves;
  for (size_t i = 0; i < carried_; ++i) {
    const BufferId given = inputs_[i];
    carry(i);
    if (loop.inputs[i].count() != 0) moves.emplace_back(given, needed_.back());
  }
  copy(moves);
}

void LoopTensors::carry(size_t position) {
  const Value first = loop_.inputs[position];
  const Value before = body_.parameters[position + 1], after = body_.outputs[position + 1];
  const int64_t places = extends(before, after) ? 1 : 2;
  const PlanBuilder::Parts parts = plan_.add_parts(first.dtype(), places);
  plan_.make_room(needed_.emplace_back(plan_.add_part(parts, first.type(), 0)), first.count());
  inputs_[position] = plan_.add_part(parts, before.type(), floor_mod(trip_, places));
  outputs_.push_back(plan_.add_part(parts, after.type(), floor_mod(trip_ + 1, places)));
  if (places == 1) plan_.set_start(outputs_.back(), inputs_[position]);
  written_.push_back(plan_.add_part(parts, loop_.types[position], floor_mod(trips_, places)));
}

void LoopTensors::copy(const std::vector<std::pair<BufferId, BufferId>>& moves) const {
  constexpr size_t kMostAtOnce = 16;
  for (size_t first = 0; first < moves.size(); first += kMostAtOnce) {
    KernelWriter kernel(plan_, {"loop_copy", "", loop_.origins}, kLoopThreads, &loop_);
    ElementWriter code(kernel, bindings_);
    Dim blocks = 1;
    for (const auto& [from, to] :
         std::span(moves).subspan(first, std::min(kMostAtOnce, moves.size() - first))) {
      const TensorType type = plan_.buffer(to).type;
      const Lanes lanes = code.open_grid_loop({type.count()}, loop_width(type));
      code.store(to, lanes, code.load(from, lanes));
      code.close();
      blocks = max(blocks, loop_blocks(plan_, type.count(), loop_width(type)));
    }
    std::move(kernel).launch({blocks, 1, 1});
  }
}

void LoopTensors::add_stacks(const Dim& most_trips) {
  for (size_t i = 0; i < carried_; ++i) plan_.make_room(inputs_[i], body_.parameters[i + 1].count());
  const DimSet inner = to_dim_set(defined_symbols(body_));
  for (size_t i = carried_; i < loop_.types.size(); ++i) {
    const TensorType& item = body_.outputs[i + 1].type();
    const Dim count = plan_.bound(min(loop_.types[i].shape[0], most_trips));
    const bool is_dense =
        std::ranges::none_of(item.count().symbols(),
                             [&](const Dim& symbol) { return inner.contains(symbol); }) &&
        floor_mod(item.count() * static_cast<int64_t>(size_of(item.dtype)), kInputAlignment) == 0;
    if (is_dense) {
      plan_.make_room(written_.emplace_back(plan_.add_destination(loop_.types[i])), count * item.count());
      outputs_.push_back(plan_.add_view(written_.back(), item, trip_ * item.count()));
      item_steps_.emplace_back();
    } else {
      const PlanBuilder::Parts parts = plan_.add_parts(item.dtype, count);
      written_.push_back(plan_.add_view(parts.whole, {item.dtype, {count * parts.step}}, 0));
      outputs_.push_back(plan_.add_part(parts, item, trip_));
      item_steps_.emplace_back(parts.step);
    }
  }
}

void LoopTensors::bind_results() {
  for (size_t i = 0; i < written_.size(); ++i) {
    bindings_.stored[loop_.result(i)] = written_[i];
    if (i < carried_ || !item_steps_[i - carried_]) continue;
    const TensorType& type = loop_.types[i];
    const BufferId dense = bindings_.stored[loop_.result(i)] = plan_.add_arena(type);
    if (type.count() == 0) continue;
    KernelWriter kernel(plan_, {"loop_stack", "", loop_.origins}, kLoopThreads);
    ElementWriter code(kernel, bindings_);
    const Lanes lanes =
        code.open_grid_loop({type.shape[0], element_count(axes_of(type.shape, 1, type.rank()))});
    const Shape& at = lanes[0].coordinates;
    code.store(dense, lanes, code.load(written_[i], {{at, at[0] * *item_steps_[i - carried_] + at[1]}}));
    code.close();
    std::move(kernel).launch({loop_blocks(plan_, type.count()), 1, 1});
  }
}

}  // namespace dg::gpu
