#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// Updates to one row apply in their order, with no floating-point atomics: a replacing scatter lets only the
// last one write, and a combining one sorts them by row.
namespace dg::gpu {
namespace {

bool are_distinct(Value rows, const Bindings& bindings) {
  rows = bindings.origin_of(rows);
  while (rows.as<op::Slice>() != nullptr) rows = bindings.origin_of(rows.input(0));
  if (const auto* constant = rows.as<op::Constant>()) {
    Extents sorted = constant->value.ints();
    std::ranges::sort(sorted);
    return sorted.empty() || (sorted[0] >= 0 && std::ranges::adjacent_find(sorted) == sorted.end());
  }
  const bool is_order = rows.index % 2 == 1 && rows.rank() == 1 &&
                        (rows.as<op::TopK>() != nullptr || rows.as<op::SelectTopK>() != nullptr);
  return is_order || rows.count() == 1 || rows.as<op::NonZero>() != nullptr || rows.as<op::Iota>() != nullptr;
}

class ScatterLowering {
 public:
  ScatterLowering(Lowering& lowering, const Instruction& instruction)
      : lowering_(lowering),
        instruction_(instruction),
        rows_(instruction.inputs[1]),
        updates_(instruction.inputs[2]),
        result_(lowering.bindings.stored.at(instruction.inputs[0])) {
    const op::Scatter::Combine combine = instruction.as<op::Scatter>()->combine;
    if (updates_.count() != 0) combine == op::Scatter::Combine::kReplace ? replace() : accumulate(combine);
    lowering.bindings.stored[lowering.fusion.result()] = result_;
  }

 private:
  const Shape& shape() const { return instruction_.types[0].shape; }

  std::string row_of(ElementWriter& code, const Dim& update) const {
    return code.checked_index(instruction_, 0, rows_, {{update}, update}, shape()[0]);
  }

  // A kernel with one thread for each element of `over`, or for several in one row.
  void launch_loop(const std::string& name, const TensorType& over, bool in_vectors,
                   const std::function<void(ElementWriter&, const Lanes&)>& body) const {
    FusionKernel written(lowering_, name, kLoopThreads);
    int64_t width = in_vectors && over.rank() > 1 ? loop_width(over) : 1;
    while (floor_mod(over.shape.back(), width) != 0) width /= 2;
    body(written.code, written.code.open_grid_loop(over.shape, width));
    written.code.close();
    written.launch(loop_blocks(lowering_.plan, over.count(), width));
  }

  static Lanes in_row(const Lanes& lanes, const Shape& shape, const Dim& row) {
    return map_lanes(lanes, shape, [&](Shape at) {
      at[0] = row;
      return at;
    });
  }

  // For each row that is written, the number of its last update. The other entries are never touched.
  BufferId find_last_updates() const {
    const BufferId last = lowering_.plan.add_scratch(DType::kI64, lowering_.plan.bound(shape()[0]));
    for (const bool clears : {true, false}) {
      launch_loop(clears ? "scatter_clear" : "scatter_claim", rows_.type(), false,
                  [&](ElementWriter& code, const Lanes& lanes) {
                    const std::string row = row_of(code, lanes[0].offset);
                    const Code entry = subscript(code.kernel().write(last), row);
                    code.when(row + " >= 0", [&] {
                      clears
                          ? code.kernel().assign(entry, 0)
                          : code.kernel().run(call("atomic_max", {"&" + entry, code.text(lanes[0].offset)}));
                    });
                  });
    }
    return last;
  }

  void replace() const {
    const std::optional<BufferId> last =
        are_distinct(rows_, lowering_.bindings) ? std::nullopt : std::optional(find_last_updates());
    launch_loop("scatter", updates_.type(), true, [&](ElementWriter& code, const Lanes& lanes) {
      const Dim update = lanes[0].coordinates[0];
      const std::string row = row_of(code, update);
      code.kernel().line("if (", row, " < 0) continue;");
      if (last)
        code.kernel().line("if (", subscript(code.kernel().read(*last), row), " != ", code.text(update),
                           ") continue;");
      const Names values = code.elements(updates_, lanes);
      code.store(result_, in_row(lanes, shape(), code.index(row, shape()[0])), values);
    });
  }

  // The thread of a row's first update applies all of them.
  void accumulate(op::Scatter::Combine combine) const {
    const Dim count = rows_.dim(0);
    const BufferId sorted = lowering_.plan.add_arena(rows_.type());
    const BufferId order = lowering_.plan.add_arena(rows_.type());
    rank_rows(
        lowering_, rows_.type(), 0, count, false,
        [&](ElementWriter& code, const Index& at) { return row_of(code, at.offset); }, sorted, order);
    launch_loop("scatter", updates_.type(), false, [&](ElementWriter& code, const Lanes& lanes) {
      KernelWriter& kernel = code.kernel();
      const std::string rows = kernel.read(sorted);
      const std::string first = code.text(lanes[0].coordinates[0]);
      kernel.line("const i64 row = ", rows, '[', first, "];");
      kernel.line("if (row < 0 || (", first, " > 0 && ", rows, '[', first, " - 1] == row)) continue;");
      const std::string place = code.text(in_row(lanes, shape(), code.index("row", shape()[0]))[0].offset);
      const std::string total = subscript(kernel.write(result_), place);
      code.open(cat("for (i64 next = ", first, "; next < ", code.text(count), " && ", rows,
                    "[next] == row; ++next)"));
      const Lanes update = in_row(lanes, updates_.shape(), code.index(kernel.read(order) + "[next]", count));
      kernel.assign(total, call(cat("fn::", op::Scatter::kCombineNames[static_cast<size_t>(combine)]),
                                {total, code.element(updates_, update[0])}));
      code.close();
    });
  }

  Lowering& lowering_;
  const Instruction& instruction_;
  Value rows_;
  Value updates_;
  BufferId result_;  // the data's own copy
};

}  // namespace

void lower_scatter(Lowering& lowering, const Instruction& instruction) {
  ScatterLowering(lowering, instruction);
}

}  // namespace dg::gpu
