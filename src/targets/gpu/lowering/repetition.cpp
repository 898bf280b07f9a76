#include "targets/gpu/lowering/repetition.hpp"

#include <algorithm>

#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/control_flow.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/loop_tensors.hpp"

namespace dg::gpu {
namespace {

constexpr int kTripThreads = 64;

size_t last_order_in(const Instruction& instruction) {
  size_t last = order_of(instruction);
  for (const Module& module : instruction.modules) {
    for (const auto& inner : module.instructions) last = std::max(last, last_order_in(*inner));
  }
  return last;
}

Dim trip_of(const Module& body) {
  const auto reads_size = [](const auto& instruction) {
    return instruction->template as<op::ReadSize>() != nullptr;
  };
  return (*std::ranges::find_if(body.instructions, reads_size))->symbols[0];
}

// What a body needs of the tensors that it is given, beyond what was checked before the loop.
std::vector<Requirement> passing(const Module& body, const Values& given,
                                 const std::vector<op::CarriedSize>& sizes, Dim op::CarriedSize::* value) {
  std::vector<Requirement> needed;
  Substitution renamed, bound;
  for (const op::CarriedSize& size : sizes) {
    const auto [least, most] = size.symbol.interval();
    renamed.add(size.symbol, Dim::symbol("given", {least, most}));
    bound.add(renamed(size.symbol), size.*value);
    needed.push_back({both(least > 0 ? less_equal(least, size.*value) : 1,
                           most < op::kLargestSize ? less_equal(size.*value, most) : 1),
                      "a carried size is {}, but must be from {} to {}",
                      {size.*value, least, most}});
  }
  for (size_t i = 0; i < given.size(); ++i) {
    for (int64_t axis = 0; axis < given[i].rank(); ++axis) {
      const Dim wanted = bound(renamed(body.parameters[i + 1].dim(axis)));
      needed.push_back({equal(given[i].dim(axis), wanted),
                        "a carried size is {}, but must be {}",
                        {given[i].dim(axis), wanted}});
    }
  }
  return needed;
}

// The steps that start a loop and end its trips. They keep its state in the table.
class Repetition {
 public:
  Repetition(PlanBuilder& plan, Bindings& bindings, const Instruction& loop, const LowerBody& lower_body)
      : plan_(plan),
        loop_(loop),
        body_(loop.modules[0]),
        carried_(loop.as<op::Loop>()->carried),
        // One more than is allowed, so that it fails.
        most_trips_(clamp(loop.as<op::Loop>()->trips, 0, most_iterations() + 1)),
        planned_{.place = loop.place(),
                 .first_order = order_of(loop),
                 .last_order = last_order_in(loop) + kOrdersOfInstruction - 3,
                 .trip = trip_of(body_),
                 .results = loop.symbols,
                 .is_open = Dim::symbol("is_open", {0, 1}),
                 .has_failed = Dim::symbol("has_failed", {0, 1}),
                 .wish_slot = plan.wish_slot(loop)},
        sizes_(op::carried_sizes(loop)) {
    for (const Requirement& needed : passing(body_, loop.inputs, sizes_, &op::CarriedSize::first))
      plan.add_check(needed, loop.place(), planned_.first_order - 1);
    const std::vector<Requirement> for_next =
        passing(body_, {body_.outputs.begin() + 1, body_.outputs.begin() + 1 + carried_}, sizes_,
                &op::CarriedSize::next);
    add_state();
    LoopTensors tensors(plan, bindings, loop, planned_.trip, planned_.begun);
    start(tensors);
    const auto add_trip = [&] {
      plan.add_check(within_most_iterations(planned_.trip), loop.place(), planned_.first_order + 2);
      std::vector<BufferId> outputs = tensors.body_outputs();
      if (op::may_stop_early(body_))
        outputs.insert(outputs.begin(), *(goes_on_ = plan.add_destination({DType::kBool})));
      lower_body(tensors.body_inputs(), outputs);
      check_items();
      for (const Requirement& needed : for_next) plan.add_check(needed, loop.place(), planned_.last_order);
    };
    plan.add_loop(planned_, layers_, layers_ ? less(layers_->first_trip + layers_->number, most_trips_) : 1,
                  {.start = [&] { tensors.add_stacks(most_trips_); },
                   .body = add_trip,
                   .end_trip = [&](const PlanBuilder::TripEnd& end) { end_trip(end, tensors); },
                   .end_round = [&](const PlanBuilder::TripEnd& end) { end_round(end, tensors); }});
    tensors.bind_results();
  }

 private:
  // A size of the items that only the first trip can tell.
  struct ItemSize {
    Dim symbol;
    Dim value;
  };

  void add_state() {
    const size_t order = planned_.first_order + 1;
    for (const op::CarriedSize& size : sizes_) plan_.add_size(size.symbol, order);
    auto symbol = loop_.symbols.begin();
    for (int64_t i = 0; i < carried_; ++i) {
      for (int64_t axis = 0; axis < loop_.inputs[i].rank(); ++axis) {
        if (symbol != loop_.symbols.end() && *symbol == loop_.types[i].shape[axis])
          results_.push_back({*symbol++, loop_.inputs[i].dim(axis), body_.outputs[i + 1].dim(axis)});
      }
    }
    const bool stacks = symbol != loop_.symbols.end();
    planned_.begun = stacks ? *symbol++ : Dim::symbol("begun", {0, most_iterations() + 1});
    if (!stacks) plan_.add_size(planned_.begun, order);
    for (size_t i = carried_; i < loop_.types.size(); ++i) {
      for (int64_t axis = 1; axis < loop_.types[i].rank(); ++axis, ++symbol) {
        const Dim& size = body_.outputs[i + 1].dim(axis - 1);
        if (loop_.types[i].shape[axis] == *symbol) {
          item_sizes_.push_back({*symbol, size});
        } else {
          results_.push_back({*symbol, size, size});
        }
      }
    }
    for (const Dim& own : {planned_.trip, planned_.is_open, planned_.has_failed}) plan_.add_size(own, order);
    if (op::is_map(loop_) && !plan_.layers()) {
      layers_ = plan_.add_layers(planned_.trip, most_trips_, order);
      failure_slot_ = plan_.add_counters(1);
    }
    planned_.rounds = ceil_div(most_trips_, width());
    planned_.most_rounds = ceil_div(plan_.bound(most_trips_), width());
    planned_.is_counted = plan_.host_known(most_trips_) && !op::may_stop_early(body_);
  }

  Dim width() const { return layers_ ? layers_->count : 1; }

  KernelWriter writer(const char* name, const Instruction* awaited = nullptr) const {
    KernelWriter kernel(plan_, {name, "", loop_.origins}, kTripThreads, awaited);
    kernel.include("kernels/trips.hpp");
    return kernel;
  }

  static void set(KernelWriter& kernel, const Dim& symbol, const Dim& value) {
    kernel.assign(kernel.define(symbol), kernel.size(value));
  }

  void start(const LoopTensors& tensors) const {
    KernelWriter kernel = writer("loop_start", &loop_);
    CodeScope code(kernel);
    for (const BufferId needed : tensors.needed()) kernel.awaits(needed);
    const Dim words = layers_ ? layers_->count * layers_->tables.step : 0;
    if (layers_) {
      const Code tables = kernel.write(plan_.add_view(layers_->tables.whole, {DType::kI64, {words}}, 0));
      kernel.assign(subscript(tables, code.text(code.open_grid_loop({words})[0].offset)), 0);
      code.close();
    }
    code.when("block_id() == 0 && thread_id() == 0", [&] {
      for (const op::CarriedSize& size : sizes_) set(kernel, size.symbol, size.first);
      for (const op::CarriedSize& size : results_) set(kernel, size.symbol, size.first);
      set(kernel, planned_.is_open, less(0, most_trips_));
      set(kernel, planned_.begun, min(most_trips_, width()));
      for (const Dim& zero : {planned_.trip, planned_.has_failed}) set(kernel, zero, 0);
      if (layers_) {
        for (const Dim& zero : {layers_->number, layers_->first_trip}) set(kernel, zero, 0);
      }
    });
    std::move(kernel).launch({min(ceil_div(words, 4 * kTripThreads), 256), 1, 1});
  }

  void check_items() const {
    if (item_sizes_.empty()) return;
    KernelWriter kernel = writer("loop_item_sizes");
    CodeScope(kernel).when(cat("thread_id() == 0 && ", kernel.size(planned_.trip), " == 0"), [&] {
      for (const auto& [symbol, value] : item_sizes_) set(kernel, symbol, value);
    });
    std::move(kernel).launch({1, 1, 1});
    for (size_t i = carried_; i < loop_.types.size(); ++i) {
      plan_.add_check(
          keeps_shape(axes_of(loop_.types[i].shape, 1, loop_.types[i].rank()), body_.outputs[i + 1].shape()),
          loop_.place(), planned_.last_order);
    }
  }

  void end_trip(const PlanBuilder::TripEnd& end, const LoopTensors& tensors) const {
    KernelWriter kernel = writer("loop_trip");
    kernel.cooperative();
    CodeScope code(kernel);
    std::vector<Code> failures = {"false"};
    for (const Dim& guard : end.guards) failures.push_back('!' + kernel.size(guard));
    for (const size_t slot : end.fault_slots) failures.push_back(cat('*', kernel.table(slot), " != 0"));
    const Code failed = code.let("bool", join(failures, " || "));
    kernel.run(
        call("end_trip", {kTripThreads},
             {aggregate("", {kernel.table(end.first_slot), kernel.size(static_cast<int64_t>(end.words))}),
              failed}));
    code.open("if (thread_id() == 0)");
    code.when(failed, [&] {
      layers_ ? kernel.run(call("report_layer", {kernel.table(failure_slot_), kernel.size(layers_->number)}))
              : set(kernel, planned_.has_failed, 1);
    });
    if (!layers_) {
      code.when('!' + failed, [&] {
        for (const op::CarriedSize& size : sizes_) set(kernel, size.symbol, size.next);
        for (const op::CarriedSize& size : results_) set(kernel, size.symbol, size.next);
        go_on(code, planned_.trip, tensors);
      });
    }
    code.close();
    std::move(kernel).launch({1, 1, 1});
  }

  void end_round(const PlanBuilder::TripEnd& end, const LoopTensors& tensors) const {
    KernelWriter kernel = writer("loop_round");
    kernel.cooperative();
    CodeScope code(kernel);
    const Code tables = kernel.read(
        plan_.add_view(layers_->tables.whole, {DType::kI64, {layers_->count * layers_->tables.step}}, 0));
    const Code failure = code.let("i64", '*' + kernel.table(failure_slot_));
    kernel.run("sync_block()");
    code.when(failure + " != 0", [&] {
      const Code layer = code.let("i64", call("failed_layer", {failure}));
      const Code words = call(tables + ".sub", {cat(layer, " * ", kernel.size(layers_->tables.step)),
                                                kernel.size(static_cast<int64_t>(end.words))});
      kernel.run(call("show_layer", {kTripThreads}, {words, kernel.table(end.first_slot)}));
      code.when("thread_id() == 0", [&] {
        kernel.assign(kernel.define(layers_->number), layer);
        kernel.assign(kernel.define(planned_.trip), cat(kernel.size(layers_->first_trip), " + ", layer));
        set(kernel, planned_.has_failed, 1);
      });
    });
    code.when(cat("thread_id() == 0 && ", failure, " == 0"),
              [&] { go_on(code, layers_->first_trip, tensors); });
    std::move(kernel).launch({1, 1, 1});
  }

  // Starts the next round, or ends the loop. `first` is the first trip of a round.
  void go_on(CodeScope& code, const Dim& first, const LoopTensors& tensors) const {
    KernelWriter& kernel = code.kernel();
    const Dim next = first + width();
    const Code again = code.let("bool", cat(kernel.size(less(next, most_trips_)),
                                            goes_on_ ? " && " + subscript(kernel.read(*goes_on_), 0) : ""));
    kernel.assign(kernel.define(planned_.is_open), again);
    code.when(again, [&] {
      set(kernel, first, next);
      set(kernel, planned_.begun, min(next + width(), most_trips_));
      // The device may have to end a counted loop too, within another.
      if (!planned_.is_counted || plan_.is_in_nested_loop())
        kernel.run(call("wish_for_round",
                        {kernel.table(planned_.wish_slot), kernel.size(floor_div(next, width()) + 1)}));
    });
    // What follows the loop waits for this step.
    for (const Dim& symbol : loop_.symbols) kernel.define(symbol);
    for (const BufferId written : tensors.written()) kernel.finishes(written);
  }

  PlanBuilder& plan_;
  const Instruction& loop_;
  const Module& body_;
  int64_t carried_;
  Dim most_trips_;
  PlannedLoop planned_;
  std::vector<op::CarriedSize> sizes_;    // of the body's parameters
  std::vector<op::CarriedSize> results_;  // of the loop's results, but for `item_sizes_`
  std::vector<ItemSize> item_sizes_;
  std::optional<PlanBuilder::Layers> layers_;
  size_t failure_slot_ = 0;
  std::optional<BufferId> goes_on_;
};

}  // namespace

void lower_repetition(PlanBuilder& plan, Bindings& bindings, const Instruction& loop,
                      const LowerBody& lower_body) {
  const Repetition repetition(plan, bindings, loop, lower_body);
}

}  // namespace dg::gpu
