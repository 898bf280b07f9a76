#include "targets/gpu/plan/plan_builder.hpp"

#include <algorithm>
#include <utility>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/selection.hpp"

namespace dg::gpu {

namespace {

// Each segment of a merged select_topk counts a mask of its own, whose node tells it from the others.
std::string place_of_size(const Instruction& instruction, size_t number) {
  if (instruction.as<op::SelectTopK>() == nullptr || instruction.symbols.size() == 1)
    return instruction.place();
  const Instruction& mask = *instruction.inputs[2 * number].instruction;
  return mask.origins.empty() ? instruction.place() : mask.place();
}

}  // namespace

// Copies of an instruction in several regions share their position, and so their faults.
size_t order_of(const Instruction& instruction) { return (instruction.position + 1) * kOrdersOfInstruction; }

PlanBuilder::PlanBuilder(const Stage& stage, const Architecture& architecture)
    : starts_early(architecture.dependent_launch && !switch_on("GPU_SERIAL_LAUNCH")),
      architecture_(architecture),
      host_sizes_(stage.host_sizes.begin(), stage.host_sizes.end()),
      waste_(find_waste(stage)) {
  const auto add_port = [&](Buffer::Kind kind, const Value& value) {
    const Dim capacity = kind == Buffer::Kind::kInput ? value.count() : 0;
    return add_buffer({kind, value.type(), capacity, {}, plan_.table_words++});
  };
  for (const Value& value : stage.module.parameters)
    plan_.inputs.push_back(add_port(Buffer::Kind::kInput, value));
  for (const Value& value : stage.module.outputs)
    plan_.outputs.push_back(add_port(Buffer::Kind::kOutput, value));
  add_wish_slots(stage.module);
}

bool PlanBuilder::host_known(const Dim& dim) const {
  return std::ranges::all_of(dim.symbols(), [&](const Dim& symbol) { return host_sizes_.contains(symbol); });
}

bool PlanBuilder::has_written(const Dim& dim) const {
  return std::ranges::all_of(dim.symbols(), [&](const Dim& symbol) {
    return host_sizes_.contains(symbol) || size_writers_.contains(symbol);
  });
}

Dim PlanBuilder::bound(const Dim& dim) const {
  return upper_bound(dim, [&](const Dim& symbol) { return host_sizes_.contains(symbol); }, capacities_);
}

Dim PlanBuilder::fixed_bound(const Dim& dim) const {
  return upper_bound(dim, [&](const Dim& symbol) { return host_sizes_.contains(symbol); });
}

BufferId PlanBuilder::add_buffer(Buffer buffer) {
  plan_.buffers.push_back(std::move(buffer));
  buffer_writers_.emplace_back();
  return plan_.buffers.size() - 1;
}

// A branch that the host knows not to be taken needs no memory.
Dim PlanBuilder::where_reached(const Dim& capacity) const {
  return select(both(bound(condition), size_class_), capacity, 0);
}

void PlanBuilder::when(const Dim& holds, const std::function<void()>& add) {
  const std::pair outer(condition, size_class_);
  size_class_ = both(size_class_, bound(holds));
  if (!host_known(holds)) condition = both(condition, holds);
  if (size_class_ != 0) add();
  std::tie(condition, size_class_) = outer;
}

BufferId PlanBuilder::add_arena(const TensorType& type) {
  return add_in_arena({Buffer::Kind::kArena, type, where_reached(bound(type.count()))});
}

BufferId PlanBuilder::add_destination(const TensorType& type) {
  return add_in_arena({Buffer::Kind::kArena, type, 0});
}

void PlanBuilder::make_room(BufferId destination, const Dim& count) {
  Dim& capacity = plan_.buffers[destination].capacity;
  const Dim needed = where_reached(bound(count));
  capacity = capacity == 0 ? needed : max(capacity, needed);
}

BufferId PlanBuilder::add_scratch(DType dtype, const Dim& count) {
  return add_in_arena({.kind = Buffer::Kind::kArena,
                       .type = {dtype, {count}},
                       .capacity = where_reached(count),
                       .scratch = true});
}

BufferId PlanBuilder::add_weights(const Tensor& contents) {
  std::vector<BufferId>& same_address = weights_[contents.data()];
  for (const BufferId id : same_address) {
    if (identical(buffer(id).weights, contents)) return id;
  }
  return same_address.emplace_back(add_buffer({Buffer::Kind::kWeights,
                                               {contents.dtype(), shape_of(contents.extents())},
                                               contents.count(),
                                               contents}));
}

void PlanBuilder::pad_weights(BufferId weights, const Dim& count) {
  Buffer& padded = plan_.buffers[weights];
  padded.capacity = max(padded.capacity, padded.type.count() + count);
}

void PlanBuilder::add_update(size_t input, size_t output, const Dim& fits) {
  plan_.updates.push_back({input, output, host_known(fits) ? fits : 0,
                           *host_sizes_.insert(Dim::symbol("is_in_place", {0, 1}, std::nullopt, 0)).first});
}

Dim PlanBuilder::is_in_place(BufferId from, BufferId to) const {
  for (const Update& update : plan_.updates) {
    if (input(update.input) == from && output(update.output) == to && update.fits != 0)
      return update.is_in_place;
  }
  return from == to || from == buffer(to).starts_with ? 1 : 0;
}

size_t PlanBuilder::add_counters(size_t count) {
  return std::exchange(plan_.table_words, plan_.table_words + count);
}

size_t PlanBuilder::fault_slot(const Instruction& instruction, size_t number, FaultSite::Kind kind,
                               const Dim& size) {
  const auto [entry, added] = fault_slots_.try_emplace(order_of(instruction) + number);
  if (added) {
    entry->second = add_counters(2);
    plan_.faults.push_back({kind, instruction.place(), size, order_of(instruction) + number, entry->second});
  }
  return entry->second;
}

size_t PlanBuilder::size_slot(const Dim& symbol) const {
  const auto found = size_slots_.find(symbol);
  if (found == size_slots_.end()) throw InternalError() << "the size " << symbol << " is not in the table";
  return found->second;
}

void PlanBuilder::add_size(const Dim& symbol, size_t order, std::string place) {
  size_slots_[symbol] = add_counters(1);
  plan_.sizes.push_back(
      {symbol, bound(symbol), open_loops_.empty() ? std::move(place) : "", size_slots_[symbol], order});
}

void PlanBuilder::enter(const Instruction& instruction) {
  if (instruction.as<op::Fusion>() != nullptr) {
    for (const auto& inner : instruction.modules[0].instructions) enter(*inner);
  }
  for (size_t i = 0; i < instruction.symbols.size(); ++i)
    add_size(instruction.symbols[i], order_of(instruction), place_of_size(instruction, i));
}

void PlanBuilder::leave(const Instruction& instruction) {
  if (waste_.sizes.empty()) return;
  const DimSet own = to_dim_set(defined_symbols(instruction));
  size_t order = order_of(instruction);
  for (const DataSize& size : plan_.sizes)
    order = own.contains(size.symbol) ? std::min(order, size.order) : order;
  for (DataSize& size : plan_.sizes) size.order = own.contains(size.symbol) ? order : size.order;
  add_capacities(order);
}

// For the wasteful sizes that can now be worked out.
void PlanBuilder::add_capacities(size_t order) {
  std::erase_if(waste_.sizes, [&](const Dim& size) {
    const auto is_changing = [&](size_t loop) {
      const std::vector<Dim>&results = plan_.loops[loop].results, symbols = size.symbols();
      return size != plan_.loops[loop].begun && std::ranges::find_first_of(symbols, results) != symbols.end();
    };
    if (!has_written(size) || std::ranges::any_of(open_loops_, is_changing)) return false;
    capacities_[size] =
        add_capacity(size, open_loops_.empty() ? Capacity::Kind::kSize : Capacity::Kind::kSizeInLoop, order);
    if (const auto found = std::ranges::find(plan_.sizes, size, &DataSize::symbol);
        found != plan_.sizes.end())
      found->bound = bound(size);
    return true;
  });
}

void PlanBuilder::in_branch(const Instruction& choice, size_t number, const Dim& taken,
                            const std::function<void()>& add) {
  const std::pair outer(condition, size_class_);
  condition = both(condition, taken);
  if (waste_.branches.contains(&choice.modules[number]))
    size_class_ = both(size_class_, add_capacity(condition, Capacity::Kind::kBranch, order_of(choice)));
  add();
  std::tie(condition, size_class_) = outer;
}

// A size's capacity is never so low as to leave it no value.
Dim PlanBuilder::add_capacity(const Dim& size, Capacity::Kind kind, size_t order) {
  const Interval range = {std::max<int64_t>(size.interval().min, 0),
                          std::max<int64_t>(size.interval().max, 1)};
  Dim symbol = Dim::symbol("capacity", range, std::nullopt, range.max);
  host_sizes_.insert(symbol);
  const Dim if_reached = kind == Capacity::Kind::kBranch ? size : select(condition, size, 0);
  plan_.capacities.push_back({if_reached, symbol, kind, order});
  add_guard(less_equal(if_reached, symbol));
  return symbol;
}

void PlanBuilder::add_check(const Requirement& requirement, const std::string& place, size_t order) {
  Requirement guarded = requirement;
  guarded.condition = select(condition, requirement.condition, 1);
  const Dim holds = guarded.condition;
  if (holds == 1) return;
  (host_known(holds) ? plan_.host_checks : plan_.data_checks).push_back({std::move(guarded), place, order});
  add_guard(holds);
}

void PlanBuilder::add_guard(const Dim& holds) {
  if (host_known(holds) || !guarded_conditions_.insert(holds).second) return;
  guards_.push_back({holds});
  for (const Dim& symbol : holds.symbols()) {
    if (!host_sizes_.contains(symbol)) guards_.back().symbols.push_back(number_of(symbol));
  }
}

size_t PlanBuilder::number_of(const Dim& symbol) {
  return symbol_numbers_.try_emplace(symbol, symbol_numbers_.size()).first->second;
}

BitSet PlanBuilder::settled_after(const std::vector<size_t>& steps) const {
  BitSet settled;
  for (const size_t step : steps) settled.insert(settled_[step]);
  return settled;
}

std::vector<size_t> PlanBuilder::producers(const std::vector<BufferId>& reads, const DimSet& sizes) const {
  std::vector<size_t> steps;
  for (const BufferId id : reads)
    steps.insert(steps.end(), buffer_writers_[id].begin(), buffer_writers_[id].end());
  for (const Dim& symbol : sizes) {
    if (host_sizes_.contains(symbol)) continue;
    const auto found = size_writers_.find(symbol);
    if (found == size_writers_.end())
      throw InternalError() << "a kernel reads the size " << symbol << " before it is written";
    steps.push_back(found->second);
  }
  std::ranges::sort(steps);
  steps.erase(std::unique(steps.begin(), steps.end()), steps.end());
  return steps;
}

// A check guards every kernel that comes after all its sizes, so a failure also stops whatever follows.
std::vector<Dim> PlanBuilder::guards(const std::vector<BufferId>& reads, const DimSet& sizes) const {
  const BitSet settled = settled_after(producers(reads, sizes));
  const auto is_settled = [&](size_t symbol) { return settled.contains(symbol); };
  std::vector<Dim> conditions = loop_guards_;
  if (condition != 1) conditions.push_back(condition);
  for (const Guard& guard : guards_) {
    if (std::ranges::all_of(guard.symbols, is_settled)) conditions.push_back(guard.condition);
  }
  return conditions;
}

void PlanBuilder::add_step(Step step, const SizeUses& sizes) {
  const size_t number = plan_.steps.size();
  std::vector<BufferId> touched = step.reads;
  touched.insert(touched.end(), step.writes.begin(), step.writes.end());
  const std::vector<size_t> before = producers(touched, sizes.reads);
  step.after.insert(step.after.end(), before.begin(), before.end());

  // Of alternatives that define one size, its readers wait for the last.
  for (const Dim& symbol : sizes.writes) {
    if (const auto earlier = size_writers_.find(symbol); earlier != size_writers_.end())
      step.after.push_back(earlier->second);
  }

  settled_.push_back(settled_after(step.after));
  for (const Dim& symbol : sizes.writes) {
    settled_.back().insert(number_of(symbol));
    size_writers_[symbol] = number;
  }
  for (const BufferId id : step.writes) buffer_writers_[id] = {number};
  step.when = size_class_;
  step.is_in_layers = layers_.has_value();
  plan_.steps.push_back(std::move(step));
}

void PlanBuilder::add_stand_ins(const std::function<void()>& add) {
  const size_t first = plan_.steps.size();
  add();
  for (size_t step = first; step < plan_.steps.size(); ++step) plan_.steps[step].stands_in_for = first - 1;
}

std::optional<PlanBuilder::Report> PlanBuilder::add_report() {
  const auto words = static_cast<int64_t>(plan_.table_words - plan_.address_words());
  if (words == 0) return std::nullopt;
  plan_.report = add_buffer(
      {.kind = Buffer::Kind::kReport, .type = {DType::kI64, {words}}, .capacity = words, .scratch = true});
  std::vector<bool> is_awaited(plan_.steps.size());
  for (const Step& step : plan_.steps) {
    for (const size_t earlier : step.after) is_awaited[earlier] = true;
  }
  for (size_t step = 0; step < is_awaited.size(); ++step) {
    if (!is_awaited[step]) buffer_writers_.back().push_back(step);
  }
  return Report{*plan_.report, plan_.address_words(), static_cast<size_t>(words), !plan_.sizes.empty()};
}

StagePlan PlanBuilder::finish() && {
  settle_layouts();
  return std::move(plan_);
}

}  // namespace dg::gpu
