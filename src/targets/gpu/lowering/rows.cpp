#include <algorithm>
#include <map>
#include <utility>

#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/lowering.hpp"
#include "targets/gpu/lowering/row_passes.hpp"
#include "targets/gpu/plan/size_text.hpp"

// A row fusion: some threads share each row, and walk along it once for each reduction that needs an earlier
// one. What one pass hands to the next stays in registers or shared memory if the row fits, and is computed
// again otherwise.
namespace dg::gpu {
namespace {

std::string reducer_of(const Instruction& reduction) {
  const op::Reduce& reduce = *reduction.as<op::Reduce>();
  return reducer_name(reduce.kind, reduction.inputs[0].dtype(), reduce.last, Rows(reduction).length);
}

// A long reduction with few results is cut into parts, which a second launch joins.
struct Parts {
  Dim count = 1;
  BufferId totals = 0;
};

class RowKernel {
 public:
  enum class Role : uint8_t { kWhole, kFindsParts, kJoinsParts };

  RowKernel(Lowering& lowering, const RowPasses& passes, const Rows& rows, const RowTiling& tiling,
            const std::vector<BufferId>& results, Role role = Role::kWhole, Parts parts = {})
      : region_(lowering.region()),
        hero_(op::hero_of(lowering.fusion)),
        rows_(rows),
        tiling_(tiling),
        results_(results),
        role_(role),
        parts_(std::move(parts)),
        written_(lowering,
                 role == Role::kJoinsParts  ? "reduce_parts"
                 : passes.passes.size() > 1 ? "rows"
                                            : "reduce",
                 tiling.threads, tiling.cluster > 1 ? "kernels/cluster.hpp" : "kernels/rows.hpp") {
    constexpr int64_t kMostLoadedEarly = 16;
    kernel().set_cluster(tiling.cluster);
    kernel().set_resident_blocks(tiling.resident_blocks);
    if (tiling.ragged && role != Role::kJoinsParts) repeat_constants(lowering.plan);
    open_rows();
    // After the totals, each branch of the arithmetic would make the next of these loads wait.
    for (const Value& operand : role == Role::kWhole ? passes.row_operands() : Values())
      code().elements(operand, code().lanes_at(operand.shape(), row_, tiling_.row_lanes()));
    const bool holds = role == Role::kWhole && (tiling.holds_row || tiling.stash_bytes > 0);
    for (const RowPass& pass :
         holds ? passes.held(tiling.holds_row && tiling.slots * tiling.width <= kMostLoadedEarly)
               : passes.passes) {
      write_pass(pass);
    }
    code().when(cat(is_row_, " && ", along_, " == 0"), [&] { store_row_results(passes.row_results); });
    code().close();
    written_.launch(
        min(tiling.blocks(lowering.plan.bound(rows.count)), lowering.plan.block_limit(kMostRowBlocks)),
        role == Role::kFindsParts ? parts_.count : 1, holds ? tiling.stash_bytes : 0);
  }

 private:
  // Some of a thread's elements of the row.
  struct Slot {
    Lanes lanes;
    std::vector<Dim> positions;
    Dim vector;  // its number in the row
    Code number;
    Code exists;
  };

  using SlotWriter = std::function<void(const Slot&)>;

  ElementWriter& code() { return written_.code; }
  KernelWriter& kernel() { return written_.kernel; }
  const Shape& shape() const { return hero_.inputs[0].shape(); }

  // Threads beyond the last row repeat it, so that all reach the barriers.
  void open_rows() {
    const Dim groups = floor_div(rows_.count, tiling_.row_lanes());
    const Code type = index_type(groups);
    kernel().line(tiling_.cluster > 1
                      ? instance("ClusterTeam", {tiling_.threads})
                      : instance("RowTeam", {tiling_.threads, tiling_.along, tiling_.contiguous}),
                  " team;");
    along_ = code().let("i32", "team.along()");
    code().open(cat("for (", type, " first = ", type, "(block_id()) * ", tiling_.across(), "; first < ",
                    kernel().size(groups), "; first += ", type, "(block_count()) * ", tiling_.across(), ')'));
    const Code own = code().let(type, "first + team.across()");
    is_row_ = code().let("bool", cat(own, " < ", kernel().size(groups)));
    row_ =
        code().index(call("least", {type}, {own, kernel().size(groups - 1)}), groups) * tiling_.row_lanes();
    const int64_t width = tiling_.element_lanes();
    head_ = tiling_.ragged ? min(floor_mod(-row_ * rows_.length, width), rows_.length) : 0;
    vectors_ = floor_div(rows_.length - head_, width);
  }

  // The vectors of a ragged row start anywhere in a gain or a bias. In that constant repeated end to end,
  // they start where they do in the rows, and can be loaded whole.
  void repeat_constants(PlanBuilder& plan) {
    constexpr int64_t kLongest = 1 << 20;
    for (const auto& instruction : region_.instructions) {
      const auto* constant = instruction->as<op::Constant>();
      if (constant == nullptr || rows_.length != constant->value.count() ||
          constant->value.count() > kLongest)
        continue;
      const Tensor& once = constant->value;
      Tensor repeated(once.dtype(), {tiling_.width * once.count()});
      for (int64_t i = 0; i < tiling_.width; ++i)
        std::copy_n(once.data(), once.bytes(), repeated.data() + (i * once.bytes()));
      repeated_.emplace_back(instruction->result(), plan.add_weights(repeated));
    }
  }

  // The compiler drops the loads that a pass does not use.
  void load_repeated(const Slot& slot) {
    if (slot.lanes.size() == 1) return;
    for (const auto& [constant, buffer] : repeated_) {
      const int64_t width = tiling_.width;
      const Dim offset = aligned_offset(floor_mod(row_, width), width, slot.vector);
      const Names values = code().load(buffer, code().lanes_at({rows_.length * width}, offset, width));
      for (size_t lane = 0; lane < values.size(); ++lane)
        code().remember(constant, slot.lanes[lane].coordinates.back(), values[lane]);
    }
  }

  // Where a vector lies among `rows` ragged rows. The simplifier cannot see that a head ends where one
  // starts.
  Dim aligned_offset(const Dim& row, const Dim& rows, const Dim& vector) {
    const int64_t width = tiling_.width;
    const Dim first = floor_div((row * rows_.length) + head_, width);
    return code().index(code().text(first + vector), ceil_div(rows * rows_.length, width)) * width;
  }

  Slot slot_at(const Dim& position, int64_t width, const Dim& vector = 0) {
    Slot slot{.vector = vector};
    for (int64_t lane = 0; lane < width; ++lane)
      slot.positions.push_back(position + (tiling_.contiguous ? lane : 0));
    if (role_ == Role::kJoinsParts) return slot;
    slot.lanes = {index_in_row(code(), shape(), hero_.as<op::Reduce>()->axes, row_, position)};
    if (tiling_.ragged && width > 1) slot.lanes[0].offset = aligned_offset(row_, rows_.count, vector);
    for (int64_t lane = 1; lane < width; ++lane) slot.lanes.push_back(next_in_row(slot.lanes[0], lane));
    return slot;
  }

  // A slot beyond the row repeats its last vector, so that no branch keeps the loads from overlapping.
  void for_each_vector(const Code& recalled, const Code& stashed, const std::vector<SlotWriter>& writers) {
    const Dim most = floor_div(rows_.length, tiling_.element_lanes());
    const Code type = index_type(most);
    const Code vectors = code().text(vectors_);
    const int64_t chunk = tiling_.slots * tiling_.along;
    const bool is_cut = role_ == Role::kFindsParts;
    // With no branch between them, the loads of a ragged row's ends overlap those of its vectors.
    const bool is_straight = tiling_.holds_row && !is_cut && rows_.length.interval().min >= 2 * tiling_.width;
    if (tiling_.holds_row && !is_cut) {
      code().open(cat("if (const ", type, " chunk = 0; ", is_straight ? "true" : vectors + " > 0", ')'));
    } else {
      code().open(cat("for (", type, " chunk = ", is_cut ? cat(type, "(block_id(1)) * ", chunk) : "0",
                      "; chunk + ", along_, " < ", vectors,
                      "; chunk += ", is_cut ? cat(type, "(block_count(1)) * ", chunk) : cat(chunk), ')'));
    }
    const auto move = [&](const char* function, const Code& array) {
      if (!array.empty()) kernel().run(call(function, {tiling_.slots}, {array, "chunk", vectors}));
    };
    move("team.recall", recalled);
    for (const SlotWriter& write : writers) {
      if (tiling_.ragged && is_straight) code().when("", [&] { write(single_slot()); });
      kernel().line("DG_UNROLL");
      code().open(cat("for (int slot = 0; slot < ", tiling_.slots, "; ++slot)"));
      const Code wanted = code().let(type, cat("chunk + slot * ", tiling_.along, " + ", along_));
      const Code item = call("least", {type}, {wanted, vectors + " - 1"});
      const Dim vector = code().index(item, most);
      const Dim start = vector * tiling_.element_lanes();
      Slot slot = slot_at(tiling_.ragged ? code().index(code().text(head_ + start), rows_.length) : start,
                          tiling_.width, vector);
      slot.number = "slot";
      slot.exists = cat(wanted, " < ", vectors);
      write(slot);
      code().close();
    }
    move("team.stash", stashed);
    code().close();
    if (!tiling_.ragged || is_straight) return;
    code().when(cat(is_cut ? "block_id(1) == 0 && " : "", has_single()), [&] {
      const Slot single = single_slot();
      for (const SlotWriter& write : writers) write(single);
    });
  }

  // The first threads each take one of the elements before and after a ragged row's vectors.
  Code has_single() { return cat(along_, " < ", code().text(rows_.length - (vectors_ * tiling_.width))); }

  Slot single_slot() {
    const Code type = index_type(rows_.length);
    const Code wanted = cat(along_, " < ", code().text(head_), " ? ", along_, " : ", along_, " + ",
                            code().text(vectors_ * tiling_.width));
    Slot slot = slot_at(
        code().index(call("least", {type}, {wanted, code().text(rows_.length - 1)}), rows_.length), 1);
    slot.number = cat(tiling_.slots);
    slot.exists = has_single();
    return slot;
  }

  Code array_for(const Value& value) {
    return code().variable(value.dtype(), {tiling_.slots + (tiling_.ragged ? 1 : 0), tiling_.width});
  }

  static Names places_in(const Code& array, const Slot& slot) {
    Names names;
    for (size_t lane = 0; lane < slot.lanes.size(); ++lane)
      names.push_back(subscript(subscript(array, slot.number), lane));
    return names;
  }

  void compute_into(const Code& array, const Value& value, const Slot& slot) {
    const Names values = code().elements(value, lanes_of(value, slot));
    const Names places = places_in(array, slot);
    for (size_t lane = 0; lane < values.size(); ++lane) kernel().assign(places[lane], values[lane]);
  }

  // The slot's elements of a value that has those of the reduced tensor, perhaps under another shape.
  Lanes lanes_of(const Value& value, const Slot& slot) {
    if (value.shape() == shape()) return slot.lanes;
    return code().lanes_at(value.shape(), slot.lanes[0].offset, std::ssize(slot.lanes));
  }

  Code part_of(const Code& span, const Code& type, const Dim& row, const Code& part) {
    return subscript(call("view_as", {type}, {span}), cat(code().text(row * parts_.count), " + ", part));
  }

  void accumulate(const Instruction& reduction, const Names& totals, const Slot& slot) {
    const Code reducer = reducer_of(reduction);
    Names terms;
    if (role_ == Role::kJoinsParts) {
      terms = {
          part_of(kernel().read(parts_.totals), "const " + reducer, row_, code().text(slot.positions[0]))};
    } else {
      const Names values = code().elements(reduction.inputs[0], slot.lanes);
      const bool needs_position = reduction.as<op::Reduce>()->kind >= Reduction::kArgMin;
      for (size_t lane = 0; lane < values.size(); ++lane)
        terms.push_back(
            call(reducer + "::of", {values[lane], needs_position ? code().text(slot.positions[lane]) : "0"}));
    }
    // A vector of one row is summed as a tree, which shortens the chain of additions.
    for (; terms.size() > totals.size(); terms.resize(terms.size() / 2)) {
      for (size_t i = 0; i < terms.size() / 2; ++i)
        terms[i] = cat('(', terms[2 * i], " + ", terms[(2 * i) + 1], ')');
    }
    code().when(slot.exists, [&] {
      for (size_t lane = 0; lane < totals.size(); ++lane)
        kernel().assign(totals[lane], cat(totals[lane], " + ", terms[lane]));
    });
  }

  void write_pass(const RowPass& pass) {
    // Totals of one kind share an array, so that their threads are joined at once.
    std::map<Code, std::vector<size_t>> kinds;
    for (size_t i = 0; i < pass.reductions.size(); ++i) kinds[reducer_of(*pass.reductions[i])].push_back(i);
    std::vector<Names> totals(pass.reductions.size());
    std::vector<Code> arrays;
    for (const auto& [reducer, members] : kinds) {
      const int64_t count = tiling_.row_lanes() * std::ssize(members);
      const Names all =
          elements_of_vector(arrays.emplace_back(code().variable(instance("Vec", {reducer, count}))), count);
      for (int64_t i = 0; i < count; ++i) {
        kernel().assign(all[i], reducer + "::none()");
        totals[members[i / tiling_.row_lanes()]].push_back(all[i]);
      }
    }
    const auto earlier = kept_;
    for (const Value& value : pass.keeps) kept_[value] = array_for(value);
    std::map<size_t, Code> to_store;
    for (const size_t result : pass.stores) to_store[result] = array_for(region_.outputs[result]);

    std::vector<SlotWriter> writers = {[&](const Slot& slot) {
      load_repeated(slot);
      for (const auto& [value, array] : earlier) code().remember(value, slot.lanes, places_in(array, slot));
      for (const Value& value : pass.keeps) compute_into(kept_.at(value), value, slot);
      for (size_t i = 0; i < totals.size(); ++i) accumulate(*pass.reductions[i], totals[i], slot);
      for (const auto& [result, array] : to_store) compute_into(array, region_.outputs[result], slot);
    }};
    // The stores of all slots come last, since no load may pass a store.
    if (!to_store.empty()) {
      writers.emplace_back([&](const Slot& slot) {
        code().when(cat(is_row_, " && ", slot.exists), [&] {
          for (const auto& [result, array] : to_store)
            code().store(results_[result], lanes_of(region_.outputs[result], slot), places_in(array, slot));
        });
      });
    }
    const Code recalled = stashed_;
    const bool stashes = tiling_.stash_bytes > 0 && !pass.keeps.empty();
    if (stashes) stashed_ = kept_.at(pass.keeps[0]);
    for_each_vector(recalled, stashes ? stashed_ : "", writers);

    for (const Code& array : arrays) kernel().run(call("team.join", {array}));
    if (!totals.empty()) last_totals_ = totals.back();
    for (size_t i = 0; i < totals.size(); ++i) {
      const Instruction& reduction = *pass.reductions[i];
      Names& results = code().pinned[reduction.result()];
      for (const Code& total : totals[i])
        results.push_back(code().let(reduction.types[0].dtype, total + ".result()"));
    }
    if (role_ == Role::kWhole) pin_row_values();
  }

  // Computes what follows from a row's totals alone. Inside the next pass's loop, the branches of a root or a
  // reciprocal would keep its loads from overlapping.
  void pin_row_values() {
    auto& pinned = code().pinned;
    const auto is_pinned = [&](Value value) { return pinned.contains(value); };
    for (const auto& instruction : region_.instructions) {
      const Values& inputs = instruction->inputs;
      const bool keeps_rows =
          instruction->op.form() == Form::kElementwise || instruction->as<op::Reshape>() != nullptr;
      if (!keeps_rows || is_pinned(instruction->result()) || can_fault(*instruction) ||
          std::ranges::none_of(inputs, is_pinned) || !std::ranges::all_of(inputs, [&](Value input) {
            return is_pinned(input) || (input.rank() == 0 && input.as<op::Constant>() != nullptr);
          })) {
        continue;
      }
      const Value value = instruction->result();
      Names names = code().elements(value, code().lanes_at(value.shape(), row_, tiling_.row_lanes()));
      pinned[value] = std::move(names);
    }
    for (const auto& instruction : region_.instructions) {
      if (instruction->as<op::Broadcast>() == nullptr || instruction->types[0].dtype != DType::kF32 ||
          !is_pinned(instruction->inputs[0])) {
        continue;
      }
      for (const Code& name : pinned.at(instruction->inputs[0])) {
        if (!code().divisors.contains(name)) code().divisors[name] = code().let("fn::SharedDivisor", name);
      }
    }
  }

  void store_row_results(const std::vector<size_t>& numbers) {
    if (role_ == Role::kFindsParts) {
      for (int64_t lane = 0; lane < tiling_.row_lanes(); ++lane)
        kernel().assign(part_of(kernel().write(parts_.totals), reducer_of(hero_), row_ + lane, "block_id(1)"),
                        last_totals_[lane]);
      return;
    }
    for (const size_t number : numbers) {
      const Value result = region_.outputs[number];
      const Lanes lanes = code().lanes_at(result.shape(), row_, tiling_.row_lanes());
      code().store(results_[number], lanes, code().elements(result, lanes));
    }
  }

  const Module& region_;
  const Instruction& hero_;
  const Rows& rows_;
  const RowTiling& tiling_;
  const std::vector<BufferId>& results_;
  Role role_;
  Parts parts_;
  FusionKernel written_;
  Code along_, is_row_;
  Code stashed_;  // the array whose vectors are in shared memory
  Dim row_;       // the thread's first
  Dim head_;      // the elements before the row's first vector
  Dim vectors_;   // in the row
  std::vector<std::pair<Value, BufferId>> repeated_;
  std::unordered_map<Value, Code> kept_;
  Names last_totals_;
};

}  // namespace

void lower_rows(Lowering& lowering) {
  using Role = RowKernel::Role;
  PlanBuilder& plan = lowering.plan;
  const int wave_size = plan.architecture().wave_size;
  const RowPasses passes(lowering.region());
  const Rows rows(op::hero_of(lowering.fusion));
  const RowTiling tiling(rows, passes.work, wave_size, static_cast<int64_t>(plan.architecture().shared_bytes),
                         plan.architecture().cluster_blocks);
  std::vector<BufferId> results;
  while (results.size() < lowering.fusion.types.size())
    results.push_back(lowering.add_result(results.size()));
  if (rows.count == 0) return;

  const RowPass& first = passes.passes[0];
  const bool is_one_reduction =
      passes.passes.size() == 1 && first.reductions.size() == 1 && first.stores.empty();
  if (!is_one_reduction || !tiling.is_worth_cutting(rows, 1)) {
    const RowKernel whole(lowering, passes, rows, tiling, results);
    return;
  }
  constexpr int64_t kWordsPerTotal = 2, kEnoughBlocks = 512;
  const Dim chunks =
      ceil_div(plan.fixed_bound(rows.length), tiling.along * tiling.slots * tiling.element_lanes());
  Parts parts{
      max(min(chunks, floor_div(kEnoughBlocks, max(tiling.blocks(plan.fixed_bound(rows.count)), 1))), 1)};
  parts.totals = plan.add_scratch(DType::kU64, plan.bound(rows.count) * parts.count * kWordsPerTotal);
  const RowKernel finding(lowering, passes, rows, tiling, results, Role::kFindsParts, parts);
  const Rows of_parts(rows.count, parts.count);
  const RowKernel joining(lowering, passes, of_parts, RowTiling(of_parts, {}, wave_size), results,
                          Role::kJoinsParts, parts);
}

}  // namespace dg::gpu
