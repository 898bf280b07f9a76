// The part of PlanBuilder that repeats steps, and lays out the buffers that trips take in turn.

#include <algorithm>
#include <set>
#include <utility>

#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/kernels/loop_words.hpp"
#include "targets/gpu/plan/plan_builder.hpp"

namespace dg::gpu {
namespace {

constexpr int64_t kMostLayers = 4096;

// What the layers of a map may take together, unless one alone takes more.
int64_t bytes_for_layers() {
  constexpr int64_t kUsual = 256 << 20, kShareOfLimit = 8;
  const int64_t limit = switch_number("MEMORY_LIMIT");
  return limit > 0 ? std::min(kUsual, limit / kShareOfLimit) : kUsual;
}

int64_t element_bytes(const Buffer& buffer) { return static_cast<int64_t>(size_of(buffer.type.dtype)); }

}  // namespace

BufferId PlanBuilder::add_view(BufferId whole, const TensorType& type, const Dim& offset) {
  return add_buffer({.kind = Buffer::Kind::kView,
                     .type = type,
                     .whole = plan_.memory_of(whole),
                     .offset = buffer(whole).offset + offset});
}

PlanBuilder::Parts PlanBuilder::add_parts_of(BufferId whole, const Dim& count) {
  const Dim step = *host_sizes_.insert(Dim::symbol("step", {0, op::kLargestSize})).first;
  plan_.buffers[whole].capacity = count * step;
  return parts_.emplace_back(PartsInUse{{whole, step}, count}).parts;
}

PlanBuilder::Parts PlanBuilder::add_parts(DType dtype, const Dim& count) {
  return add_parts_of(add_scratch(dtype, 0), where_reached(count));
}

BufferId PlanBuilder::add_part(const Parts& parts, const TensorType& type, const Dim& number) {
  const auto own = std::ranges::find(parts_.rbegin(), parts_.rend(), parts.whole,
                                     [](const PartsInUse& used) { return used.parts.whole; });
  return own->views.emplace_back(add_view(parts.whole, type, number * parts.step));
}

BufferId PlanBuilder::add_in_arena(Buffer buffer) {
  if (!layers_) return add_buffer(std::move(buffer));
  const BufferId part =
      add_part(add_parts_of(add_buffer(buffer), layers_->count), buffer.type, layers_->number);
  plan_.buffers[part].capacity = buffer.capacity;
  plan_.buffers[part].scratch = buffer.scratch;
  return part;
}

void PlanBuilder::settle_layouts() {
  if (parts_.empty()) return;
  for (const PartsInUse& used : parts_) {
    const int64_t aligned = static_cast<int64_t>(kInputAlignment) / element_bytes(buffer(used.parts.whole));
    Dim room = 0;
    for (const BufferId view : used.views) room = max(room, buffer(view).capacity);
    layouts_.add(used.parts.step, ceil_div(min(room, op::kLargestSize), aligned) * aligned);
  }
  const auto settle = [&](Dim& size) { size = layouts_(size); };
  for (Buffer& buffer : plan_.buffers) {
    settle(buffer.capacity);
    settle(buffer.offset);
  }
  for (PlannedLoop& loop : plan_.loops) {
    settle(loop.rounds);
    settle(loop.most_rounds);
  }
  for (Step& step : plan_.steps) {
    auto* work = std::get_if<KernelWork>(&step.work);
    if (work == nullptr) continue;
    std::ranges::for_each(work->blocks, settle);
    for (Argument& argument : work->arguments) {
      if (auto* size = std::get_if<Dim>(&argument)) settle(*size);
    }
  }
}

PlanBuilder::Layers PlanBuilder::add_layers(const Dim& trip, const Dim& trips, size_t order) {
  const Dim count = Dim::symbol("layers", {1, kMostLayers}, bound(max(trips, 1)));
  host_sizes_.insert(count);
  Layers layers = {count, Dim::symbol("layer", {0, kMostLayers - 1}), trip,
                   Dim::symbol("first_trip", trip.interval()), add_parts(DType::kI64, count)};
  add_size(layers.number, order);
  add_size(layers.first_trip, order);
  return layers;
}

Dim PlanBuilder::block_limit(int64_t blocks) const {
  constexpr int64_t kFewest = 4;
  return layers_ ? max(ceil_div(blocks, layers_->count), kFewest) : blocks;
}

// They stand before all the words that a trip clears.
void PlanBuilder::add_wish_slots(const Module& module) {
  for_each_instruction(module, [&](const Instruction& one) {
    if (one.as<op::Loop>() != nullptr)
      wish_slots_[&one] = add_counters(sizeof(dgk::LoopWords) / sizeof(int64_t));
  });
}

void PlanBuilder::await_steps_from(size_t first) {
  std::set<size_t> loose_ends;
  for (size_t step = first; step + 1 < plan_.steps.size(); ++step) {
    for (const size_t earlier : plan_.steps[step].after) loose_ends.erase(earlier);
    loose_ends.insert(step);
  }
  std::ranges::copy(loose_ends, std::back_inserter(plan_.steps.back().after));
}

// What one trip uses of older buffers, the next needs again.
void PlanBuilder::keep_alive(const PlannedLoop& loop, BufferId first_own) {
  std::set<BufferId> used;
  for (size_t number = loop.first_step; number < loop.end_step; ++number) {
    const Step& step = plan_.steps[number];
    for (const std::vector<BufferId>* list : {&step.reads, &step.writes}) {
      for (const BufferId id : *list) used.insert(plan_.memory_of(id));
    }
  }
  for (const size_t step : {loop.first_step - 1, loop.end_step - 1})
    plan_.steps[step].reads.insert(plan_.steps[step].reads.end(), used.begin(), used.lower_bound(first_own));
}

void PlanBuilder::add_loop(PlannedLoop loop, std::optional<Layers> layers, const Dim& is_active,
                           const LoopSteps& steps) {
  // The step that started it has tested the conditions and the guards around it.
  const Dim outer_condition = std::exchange(condition, loop.is_open);
  std::vector<Guard> outer_guards = std::exchange(guards_, {});
  loop_guards_.push_back(negated(loop.has_failed));
  const size_t number = open_loops_.emplace_back(plan_.loops.size());
  plan_.loops.push_back(loop);
  loop.first_step = plan_.steps.size();
  loop.most_rounds = where_reached(loop.most_rounds);
  add_capacities(loop.first_order + 1);
  steps.start();

  const BufferId first_buffer = plan_.buffers.size();
  const size_t first_parts = parts_.size(), first_fault = plan_.faults.size();
  TripEnd end = {.first_slot = plan_.table_words};
  if (layers) {
    layers->first_slot = end.first_slot;
    layers_ = layers;
    condition = both(condition, is_active);
  }
  steps.body();
  for (const Guard& guard : std::exchange(guards_, {})) end.guards.push_back(guard.condition);
  for (const FaultSite& site : std::span(plan_.faults).subspan(first_fault))
    end.fault_slots.push_back(site.slot);
  end.words = plan_.table_words - end.first_slot;
  steps.end_trip(end);
  await_steps_from(loop.first_step);

  if (layers) {
    layers_.reset();
    condition = loop.is_open;
    make_room(add_part(layers->tables, {DType::kI64}, 0), static_cast<int64_t>(end.words));
    Dim bytes = 1;
    for (const PartsInUse& used : std::span(parts_).subspan(first_parts)) {
      if (used.count == layers->count)
        bytes = bytes + used.parts.step * element_bytes(buffer(used.parts.whole));
    }
    layouts_.add(layers->count,
                 clamp(floor_div(bytes_for_layers(), bytes), 1, min(layers->count.bound(), kMostLayers)));
    steps.end_round(end);
    await_steps_from(loop.first_step);
  }
  loop.end_step = plan_.steps.size();
  keep_alive(loop, first_buffer);

  open_loops_.pop_back();
  loop_guards_.pop_back();
  guards_ = std::move(outer_guards);
  condition = outer_condition;
  add_guard(negated(loop.is_open));
  for (DataSize& size : plan_.sizes) {
    if (std::ranges::count(loop.results, size.symbol) > 0) size.order = loop.last_order;
  }
  add_capacities(loop.last_order + 1);
  plan_.loops[number] = std::move(loop);
}

}  // namespace dg::gpu
