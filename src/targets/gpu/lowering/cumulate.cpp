#include "targets/gpu/kernels/tiles.hpp"
#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {
namespace {

class ScanLowering {
 public:
  ScanLowering(Lowering& lowering, const Instruction& instruction)
      : lowering_(lowering),
        op_(*instruction.as<op::Cumulate>()),
        x_(instruction.inputs[0]),
        reducer_(reducer_name(op_.kind, x_.dtype())),
        length_(x_.dim(op_.axis)),
        rows_(element_count(without_axes(x_.shape(), {op_.axis}))),
        result_(lowering.add_result()) {
    // Rows that lie side by side may be of any length.
    constexpr int64_t kShort = 128, kMany = 4096, kLongestOfMany = 1024;
    const Dim by_lanes =
        length_.interval().max <= kShort
            ? 1
            : both(both(less_equal(kMany, lowering.plan.bound(rows_)), less_equal(kMany, rows_)),
                   is_last_axis() ? less_equal(length_, kLongestOfMany) : 1);
    lowering.plan.when(by_lanes, [&] { with_lanes(); });
    lowering.plan.when(negated(by_lanes), [&] { with_blocks(); });
  }

 private:
  static constexpr int64_t kMostBlocks = 4096;

  bool is_last_axis() const { return element_count(axes_of(x_.shape(), op_.axis + 1, x_.rank())) == 1; }

  Index element(ElementWriter& code, const Names& at) const {
    return index_in_row(code, x_.shape(), op_.axis, at[0],
                        op_.reverse ? cat(code.kernel().size(length_), " - 1 - ", at[1]) : at[1]);
  }

  // The arguments that all the kernels start with.
  Terms write_source(ElementWriter& code) const {
    code.kernel().defer_faults();
    const Code load = code.lambda("load", {"i64", "i64"}, reducer_, [&](const Names& at) {
      return call(reducer_ + "::of", {code.element(x_, element(code, at)), at[1]});
    });
    return {code.kernel().size(rows_), code.kernel().size(length_), load};
  }

  Code write_store(ElementWriter& code) const {
    return code.procedure("store", {"i64", "i64", reducer_}, [&](const Names& at) {
      code.store(result_, {element(code, at)}, {at[2] + ".result()"});
    });
  }

  void with_lanes() const {
    constexpr int kThreads = 128;
    const int along = is_last_axis() ? power_of_two(length_.interval().max / 2, 1, 32) : 1;
    FusionKernel written(lowering_, "cumulate", kThreads, "kernels/cumulate.hpp");
    Terms arguments = write_source(written.code);
    arguments.emplace_back(write_store(written.code));
    written.kernel.run(call("cumulate_by_lanes", {kThreads, along, op_.exclusive, reducer_}, arguments));
    written.launch(min(ceil_div(lowering_.plan.bound(rows_), kThreads / along), kMostBlocks));
  }

  void with_blocks() const {
    PlanBuilder& plan = lowering_.plan;
    const dgk::Tiles tiles = dgk::scan_tiles(static_cast<int>(size_of(x_.dtype())));
    const Dim blocks = min(most_parts(plan, rows_, length_, tiles.size(), tiles.most_parts), kMostBlocks);
    const Code scan = instance("Scan", {reducer_});
    std::optional<BufferId> totals;
    plan.when(both(less(tiles.size(), plan.bound(length_)),
                   plan.host_known(rows_) ? less_equal(2 * rows_, tiles.most_parts) : 1),
              [&] {
                totals = plan.add_scratch(DType::kU64, tiles.most_parts);
                FusionKernel written(lowering_, "cumulate_parts", tiles.threads, "kernels/cumulate.hpp");
                Terms arguments = write_source(written.code);
                arguments.emplace_back(call("view_as", {reducer_}, {written.kernel.write(*totals)}));
                written.kernel.run(call(scan + "::add_parts", arguments));
                written.launch(blocks);
              });
    FusionKernel written(lowering_, "cumulate", tiles.threads, "kernels/cumulate.hpp");
    Terms arguments = write_source(written.code);
    arguments.emplace_back(totals ? call("view_as", {"const " + reducer_}, {written.kernel.read(*totals)})
                                  : "{}");
    arguments.emplace_back(write_store(written.code));
    written.kernel.run(call(scan + "::cumulate", {op_.exclusive}, arguments));
    written.launch(blocks);
  }

  Lowering& lowering_;
  const op::Cumulate& op_;
  Value x_;
  Code reducer_;
  Dim length_;
  Dim rows_;
  BufferId result_;
};

}  // namespace

void lower_cumulate(Lowering& lowering, const Instruction& instruction) {
  const ScanLowering scan(lowering, instruction);
}

}  // namespace dg::gpu
