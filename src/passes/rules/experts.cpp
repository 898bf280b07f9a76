// A loop over experts, unrolled by the exporter: each picks rows by a mask, works on them row by row with its
// own weights, and scatters them into one total. All masks become one, so the experts' rows lie one run after
// another, and each step is done once for all of them.

#include <algorithm>
#include <unordered_set>

#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "ir/positions.hpp"
#include "passes/rules/disjoint.hpp"
#include "passes/rules/queries.hpp"
#include "passes/rules/rows.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// The constants, which have one type, along a new first axis.
Tensor stacked(const Values& constants) {
  const Tensor& first = constants[0].as<op::Constant>()->value;
  Extents extents = first.extents();
  extents.insert(extents.begin(), std::ssize(constants));
  Tensor all(first.dtype(), extents);
  for (size_t i = 0; i < constants.size(); ++i)
    std::copy_n(constants[i].as<op::Constant>()->value.data(), first.bytes(),
                all.data() + (i * first.bytes()));
  return all;
}

// Takes `Values` with one value for each expert, and gives the one for all; or null if they are not alike.
class ExpertMerger {
 public:
  ExpertMerger(Rewriter& rw, Values selections) : rw_(rw), selections_(std::move(selections)) {
    const Values masks = inputs_of(selections_, 0);
    const Dim length = masks[0].count();
    const int64_t experts = std::ssize(masks);
    rw.origins.clear();
    for (const Value& selection : selections_) rw.absorb(*selection.instruction);
    Value offsets = rw.add(op::NonZero{}, {rw.concat(masks, 0)});
    // This drops nothing, but lowers the bound at which memory is reserved.
    if (const std::optional<Dim> most = most_true_together(masks))
      offsets = rw.slice(offsets, 0, 0, min(offsets.count(), *most));
    rows_ = offsets.count();
    const Value coordinates = rw.add(op::Unravel{{experts, length}}, {offsets});
    expert_ = rw.flatten(rw.slice(coordinates, 1, 0, 1));
    position_ = rw.flatten(rw.slice(coordinates, 1, 1, 1));
    const Value next = rw.apply(Fn::kAdd, {rw.add(op::Iota{experts}), rw.size(1)});
    ends_ = rw.add(op::Search{}, {offsets, rw.apply(Fn::kMul, {next, rw.size(length)})});
  }

  // The values have their expert's rows along `axis`.
  Value merge(const Values& each, int64_t axis) {
    constexpr size_t kMostSteps = 512;
    if (each == selections_) return position_;
    for (const Merged& known : merged_) {
      if (known.axis == axis && known.each == each) return known.all;
    }
    if (++steps_ > kMostSteps || !are_alike(each, axis)) return {};
    const Instruction& first = *each[0].instruction;
    const Value all =
        first.as<op::MatMul>() != nullptr ? merge_products(each, axis) : merge_steps(each, axis);
    if (all) merged_.push_back({each, axis, all});
    return all;
  }

  bool has_product() const { return has_product_; }

  // Whether nothing but the merged steps and these reads an expert's work, which would else be done twice.
  bool is_closed(std::unordered_set<const Instruction*> readers) const {
    for (const Merged& step : merged_) {
      for (const Value& own : step.each) readers.insert(own.instruction);
    }
    return std::ranges::all_of(merged_, [&](const Merged& step) {
      return !is_float(step.all.dtype()) || std::ranges::all_of(step.each, [&](Value own) {
        return std::ranges::all_of(rw_.graph.users(own),
                                   [&](const Instruction* user) { return readers.contains(user); });
      });
    });
  }

 private:
  struct Merged {
    Values each;
    int64_t axis;
    Value all;
  };

  bool are_alike(const Values& each, int64_t axis) const {
    const Op op = with_rows(each[0].instruction->op, axis, 1);
    for (size_t i = 0; i < each.size(); ++i) {
      const Instruction& own = *each[i].instruction;
      if (with_rows(own.op, axis, 1) != op || own.inputs.size() != each[0].instruction->inputs.size() ||
          each[i].dtype() != each[0].dtype() ||
          each[i].shape() != with_axis(each[0].shape(), axis, selections_[i].count())) {
        return false;
      }
    }
    return true;
  }

  static bool have_one_type(const Values& each) {
    return std::ranges::all_of(each, [&](Value own) { return own.type() == each[0].type(); });
  }

  static bool are_constants(const Values& each) {
    return have_one_type(each) &&
           std::ranges::all_of(each, [](Value own) { return own.as<op::Constant>() != nullptr; });
  }

  void stand_for(const Values& each) {
    rw_.origins.clear();
    for (const Value& own : each) rw_.absorb(*own.instruction);
  }

  // For each row, the value of its expert. They have size 1 on `axis` of `shape`.
  Value by_row(const Values& each, const Shape& shape, int64_t axis) {
    Values parts;
    for (const Value& own : each) parts.push_back(rw_.reshape(own, shape));
    return rw_.gather(rw_.concat(parts, axis), expert_, axis);
  }

  Value merge_products(const Values& each, int64_t axis) {
    const op::MatMul& matmul = *each[0].as<op::MatMul>();
    const Values weights = inputs_of(each, 1);
    if (axis != 0 || each[0].rank() != 2 || !matmul.transposed_b || !are_constants(weights)) return {};
    const Value x = merge(inputs_of(each, 0), 0);
    if (!x || (matmul.sums.bias && !have_one_type(inputs_of(each, 2)))) return {};
    stand_for(each);
    has_product_ = true;
    const op::GroupedMatMul grouped{{.widen = matmul.sums.widen, .exact = matmul.sums.exact}};
    const Value product = rw_.add(grouped, {x, rw_.constant(stacked(weights)), ends_});
    if (!matmul.sums.bias) return product;
    const Value bias = by_row(inputs_of(each, 2), {1, product.dim(1)}, 0);
    return rw_.apply(Fn::kAdd, {product, rw_.convert(bias, product.dtype())});
  }

  // Each expert gathers from a table of its own, such as its column of the router's scores.
  Value gather_from_own(const Values& each, const Values& tables, Value indices) {
    const int64_t axis = each[0].as<op::Gather>()->axis;
    const Dim size = tables[0].dim(axis);
    const std::optional<Dim> bound = position_bound(indices);
    if (indices.rank() != 1 || !bound || !provably(less_equal(*bound, size))) return {};
    const Value first = rw_.apply(Fn::kMul, {expert_, rw_.size(size)});
    return rw_.gather(rw_.concat(tables, axis), rw_.apply(Fn::kAdd, {first, indices}), axis);
  }

  Value merge_steps(const Values& each, int64_t axis) {
    const Instruction& first = *each[0].instruction;
    const std::optional<Axes> axes = input_axes(first, axis);
    if (!axes) return {};
    Values inputs = first.inputs;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (std::ranges::any_of(each, [&](Value own) { return input_axes(*own.instruction, axis) != axes; }))
        return {};
      if ((*axes)[i] == kShared) continue;
      inputs[i] = merge(inputs_of(each, i), (*axes)[i]);
      if (!inputs[i]) return {};
    }
    stand_for(each);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Values own = inputs_of(each, i);
      if ((*axes)[i] != kShared || std::ranges::count(own, own[0]) == std::ssize(own)) continue;
      if (!have_one_type(own)) return {};
      if (first.as<op::Gather>() != nullptr) return i == 0 ? gather_from_own(each, own, inputs[1]) : Value();
      const Shape shape = own[0].rank() == 0 ? Shape(each[0].rank(), 1) : own[0].shape();
      inputs[i] = rw_.broadcast(by_row(own, shape, axis), with_axis(each[0].shape(), axis, rows_));
    }
    return rw_.add(with_rows(first.op, axis, rows_), inputs);
  }

  Rewriter& rw_;
  Values selections_;  // each expert's `nonzero`
  Dim rows_;
  Value expert_;    // of each row
  Value position_;  // of each row in its expert's mask
  Value ends_;
  std::vector<Merged> merged_;
  size_t steps_ = 0;
  bool has_product_ = false;
};

// The `nonzero` that counts the updates of a scatter like `last`; null if it is none.
Value selection_of(const Graph& graph, const Instruction& scatter, const Instruction& last) {
  if (scatter.op != last.op) return {};
  const Dim count = scatter.inputs[1].count();
  const Instruction* definer = count.is_symbol() ? graph.definer(count) : nullptr;
  return definer != nullptr && definer->as<op::NonZero>() != nullptr ? definer->result() : Value();
}

Rewrite merge_experts(Rewriter& rw, const Match& m) {
  const std::vector<Instruction*> users = rw.graph.users(m.result());
  if (rw.graph.use_count(m.result()) == 1 && users[0] != nullptr &&
      selection_of(rw.graph, *users[0], m.root) && users[0]->inputs[0] == m.result()) {
    return decline();
  }
  Values scatters, selections;
  for (Value total = m.result(); scatters.empty() || rw.graph.use_count(total) == 1; total = total.input(0)) {
    const Value selection = selection_of(rw.graph, *total.instruction, m.root);
    if (!selection || (!selections.empty() && selection.input(0).type() != selections[0].input(0).type()))
      break;
    scatters.insert(scatters.begin(), total);
    selections.insert(selections.begin(), selection);
  }
  if (scatters.size() < 2) return decline();

  ExpertMerger merger(rw, selections);
  const Value rows = merger.merge(inputs_of(scatters, 1), 0);
  const Value updates = rows ? merger.merge(inputs_of(scatters, 2), 0) : Value();
  if (!updates) return decline("the experts do not take the same steps, row by row");
  if (!merger.has_product()) return decline();
  std::unordered_set<const Instruction*> chain;
  rw.origins.clear();
  for (const Value& scatter : scatters) {
    chain.insert(scatter.instruction);
    rw.absorb(*scatter.instruction);
  }
  if (!merger.is_closed(chain)) return decline("an expert's work has other users");
  return rw.add(m.root.op, {scatters[0].input(0), rows, updates});
}

}  // namespace

Rules experts() { return {{"experts", of<op::Scatter>(), merge_experts}}; }

}  // namespace dg::rules
