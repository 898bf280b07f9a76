#include "ir/layout.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/kernels/tiles.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// The bits must repeat, so there are no floating-point atomic sums. A replacing scatter lets only a row's
// last update write. A combining one uses atomics where their order cannot show, and otherwise sorts by row.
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
        result_(lowering.bindings.stored.at(instruction.inputs[0])),
        combine_(instruction.as<op::Scatter>()->combine) {
    if (updates_.count() != 0) write_updates();
    lowering.bindings.stored[lowering.fusion.result()] = result_;
  }

 private:
  using Combine = op::Scatter::Combine;

  const Shape& shape() const { return instruction_.types[0].shape; }

  void write_updates() const {
    const bool is_distinct = are_distinct(rows_, lowering_.bindings);
    if (is_distinct || combine_ == Combine::kReplace)
      return write_once(is_distinct ? std::nullopt : std::optional(find_last_updates()));
    const DType dtype = updates_.dtype();
    const bool has_atomic =
        size_of(dtype) >= 4 && (combine_ >= Combine::kMin || (combine_ == Combine::kAdd && !is_float(dtype)));
    if (const std::optional<SortedRows> sorted = find_shared_sort()) return reduce_segments(*sorted);
    has_atomic ? combine_atomically() : reduce_segments(sort());
  }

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

  // Without `last`, no two updates have one row.
  void write_once(std::optional<BufferId> last) const {
    launch_loop("scatter", updates_.type(), true, [&](ElementWriter& code, const Lanes& lanes) {
      const Dim update = lanes[0].coordinates[0];
      const std::string row = row_of(code, update);
      if (combine_ != Combine::kReplace) code.elements(updates_, lanes);  // for their faults
      code.kernel().line("if (", row, " < 0) continue;");
      if (last)
        code.kernel().line("if (", subscript(code.kernel().read(*last), row), " != ", code.text(update),
                           ") continue;");
      Names values = code.elements(updates_, lanes);
      const Lanes places = in_row(lanes, shape(), code.index(row, shape()[0]));
      if (combine_ != Combine::kReplace) {
        const Names old = code.load(result_, places);
        const Code function = cat("fn::", op::Scatter::kCombineNames[static_cast<size_t>(combine_)]);
        for (size_t i = 0; i < values.size(); ++i) values[i] = call(function, {old[i], values[i]});
      }
      code.store(result_, places, values);
    });
  }

  void combine_atomically() const {
    launch_loop("scatter", updates_.type(), false, [&](ElementWriter& code, const Lanes& lanes) {
      KernelWriter& kernel = code.kernel();
      kernel.include("kernels/combine.hpp");
      const Code row = row_of(code, lanes[0].coordinates[0]);
      const Code value = code.element(updates_, lanes[0]);
      code.when(row + " >= 0", [&] {
        const Dim place = in_row(lanes, shape(), code.index(row, shape()[0]))[0].offset;
        kernel.run(call(combine_ == Combine::kAdd ? "atomic_add"
                                                  : instance("atomic_extreme", {combine_ == Combine::kMax}),
                        {"&" + subscript(kernel.write(result_), code.text(place)), value}));
      });
    });
  }

  std::optional<BufferId> stored_rows() const {
    const auto found = lowering_.bindings.stored.find(op::without_reshapes(rows_));
    return found != lowering_.bindings.stored.end() ? std::optional(found->second) : std::nullopt;
  }

  std::optional<SortedRows> find_shared_sort() const {
    for (const SharedSort& sort : lowering_.sorts) {
      if (sort.source == stored_rows() && sort.size == shape()[0] &&
          sort.condition == lowering_.plan.condition)
        return sort.sorted;
    }
    return std::nullopt;
  }

  // A bad row counts as row 0; the run fails anyway.
  SortedRows sort() const {
    const auto type_below = [&](const Dim& limit) {
      return TensorType{limit.interval().max <= UINT32_MAX ? DType::kU32 : DType::kI64, rows_.shape()};
    };
    const TensorType keys = type_below(shape()[0]);
    const SortedRows sorted = {lowering_.plan.add_arena(keys),
                               lowering_.plan.add_arena(type_below(rows_.dim(0)))};
    const auto key = [&](ElementWriter& code, const Index& at) {
      return call(type_name(keys.dtype), {call("greatest", {"i64"}, {row_of(code, at.offset), 0})});
    };
    order_rows(lowering_, {.keys = keys,
                           .k = rows_.dim(0),
                           .key = key,
                           .best = sorted.rows,
                           .order = sorted.updates,
                           .limit = shape()[0]});
    if (const std::optional<BufferId> source = stored_rows())
      lowering_.sorts.push_back({*source, shape()[0], lowering_.plan.condition, sorted});
    return sorted;
  }

  void reduce_segments(const SortedRows& sorted) const {
    constexpr dgk::Tiles kTiles = dgk::segment_tiles();
    constexpr int64_t kMostBlocks = 4096;
    constexpr std::array kKinds = {Reduction::kSum, Reduction::kSum, Reduction::kProduct, Reduction::kMin,
                                   Reduction::kMax};
    PlanBuilder& plan = lowering_.plan;
    const Dim count = rows_.dim(0);
    const Dim columns = element_count(axes_of(shape(), 1, updates_.rank()));
    const DType dtype = updates_.dtype();
    const int64_t width =
        updates_.rank() == 1 ? 1 : vector_width(shape().back(), size_of(dtype) == 8 ? 2 : 4);
    const Dim vectors = floor_div(columns, width);
    const int across = power_of_two(vectors.interval().max, 1, 32);
    const int tile = kTiles.size() / across;
    const Code reducer = reducer_name(kKinds[static_cast<size_t>(combine_)], dtype);
    const Code totals = instance("Vec", {reducer, width});
    const BufferId carries = plan.add_scratch(DType::kU64, int64_t{2} * kTiles.most_parts * across);

    const auto run = [&](FusionKernel& written, const char* step, Terms arguments) {
      KernelWriter& kernel = written.kernel;
      arguments.emplace(arguments.begin(),
                        written.code.lambda("row_at", {"i64"}, "i64", [&](const Names& at) {
                          return subscript(kernel.read(sorted.rows), at[0]);
                        }));
      kernel.run(
          call(call("Segments", {reducer, width, across}, {kernel.size(count), kernel.size(columns)}) + step,
               arguments));
    };
    FusionKernel first(lowering_, "scatter", kTiles.threads, "kernels/segments.hpp");
    first.kernel.defer_faults();
    ElementWriter& code = first.code;
    const Code load = code.lambda("load", {"i64", "i64"}, totals, [&](const Names& at) {
      const Dim update = code.index(subscript(first.kernel.read(sorted.updates), at[0]), count);
      const Shape row = without_axes(updates_.shape(), {0});
      Names values = code.elements(
          updates_,
          in_row(code.lanes_at(row, code.index(at[1], vectors) * width, width), updates_.shape(), update));
      for (Code& value : values) value = call(reducer + "::of", {value, 0});
      return vector_of(values);
    });
    run(first, ".reduce",
        {load, first.kernel.write(result_), call("view_as", {totals}, {first.kernel.write(carries)})});
    first.launch(
        min(most_parts(plan, ceil_div(vectors, across), count, tile, kTiles.most_parts), kMostBlocks));

    plan.when(less(tile, plan.bound(count)), [&] {
      FusionKernel second(lowering_, "scatter_carries", kTiles.threads, "kernels/segments.hpp");
      run(second, ".reduce_carries",
          {call("view_as", {"const " + totals}, {second.kernel.read(carries)}),
           second.kernel.write(result_)});
      second.launch(min(plan.bound(vectors), kMostBlocks));
    });
  }

  Lowering& lowering_;
  const Instruction& instruction_;
  Value rows_;
  Value updates_;
  BufferId result_;  // the data's own copy
  Combine combine_;
};

}  // namespace

void lower_scatter(Lowering& lowering, const Instruction& instruction) {
  ScatterLowering(lowering, instruction);
}

}  // namespace dg::gpu
