#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {
namespace {

constexpr int64_t kMostBlocks = 4096;

// How a block's threads are spread over outputs and along the reduced axes.
struct ReduceTiling {
  ReduceTiling(int64_t outputs, int64_t length, bool is_contiguous) : contiguous(is_contiguous) {
    constexpr int64_t kEnoughThreads = 1 << 16;
    constexpr int64_t kLoadsPerThread = 4;
    threads = outputs < 256 && length >= 2048 ? 1024 : 256;
    const int fewest_across = contiguous ? 1 : power_of_two(outputs, 1, 16);
    const int64_t to_fill =
        std::max<int64_t>(kEnoughThreads / std::max<int64_t>(outputs, 1), contiguous ? 32 : 1);
    along = power_of_two(std::min(length / kLoadsPerThread, to_fill), 1, threads / fewest_across);
  }

  std::string arguments(const std::string& reducer) const {
    return cat(threads, ", ", along, ", ", contiguous, ", ", reducer);
  }
  Dim blocks(const Dim& outputs) const { return min(ceil_div(outputs, threads / along), kMostBlocks); }

  bool contiguous;
  int threads;
  int along;
};

}  // namespace

void lower_reduce(Lowering& lowering, const Instruction& instruction) {
  const op::Reduce& reduce = *instruction.as<op::Reduce>();
  PlanBuilder& plan = lowering.plan;
  const Value x = instruction.inputs[0];
  const std::string reducer = reducer_name(reduce.kind, x.dtype(), reduce.last);
  const Dim outputs = instruction.result().count();
  Dim length = 1;
  for (const int64_t axis : reduce.axes) length = length * x.dim(axis);
  const bool contiguous = element_count(axes_of(x.shape(), reduce.axes.back() + 1, x.rank())) == 1;
  const ReduceTiling tiling(typical_bound(outputs), typical_bound(length), contiguous);

  // A long reduction with few outputs is cut into parts, which a second launch joins.
  constexpr int64_t kLoadsWorthALaunch = 32;
  const Dim blocks = tiling.blocks(plan.bound(outputs));
  const Dim useful = ceil_div(plan.bound(length), tiling.along * kLoadsWorthALaunch);
  const bool is_cut = typical_bound(useful) > 1 && typical_bound(blocks) < 128;
  const Dim parts = is_cut ? max(min(useful * 4, floor_div(512, max(blocks, 1))), 1) : 1;
  const BufferId result = lowering.add_result(instruction.result());
  constexpr int64_t kWordsPerPartial = 2;
  const BufferId partials =
      is_cut ? plan.add_scratch(DType::kU64, plan.bound(outputs) * parts * kWordsPerPartial) : 0;

  const auto finish = [&](WrittenKernel& written, const ReduceTiling& own, const Dim& own_length,
                          bool is_last) {
    KernelWriter& kernel = written.kernel;
    written.open_lambda("store", cat("i64 output, u32 part, ", reducer, " total"));
    if (is_last) {
      kernel.line(kernel.write(result), "[output] = total.result();");
    } else {
      kernel.line("view_as<", reducer, ">(", kernel.write(partials), ")[output * ", kernel.size(parts),
                  " + part] = total;");
    }
    written.close_lambda();
    kernel.line("reduce_rows<", own.arguments(reducer), ">(", kernel.size(outputs), ", ",
                kernel.size(own_length), ", load, store);");
    written.launch(own.blocks(plan.bound(outputs)), is_last ? 1 : parts);
  };

  WrittenKernel first(lowering, instruction, "reduce", tiling.threads, "kernels/reduce.hpp");
  first.open_lambda("load", "i64 output, i64 position", reducer);
  const Index at = index_in_row(first.code, x.shape(), reduce.axes, "output", "position");
  first.kernel.line("return ", reducer, "::of(", first.code.element(x, at), ", position);");
  first.close_lambda();
  finish(first, tiling, length, !is_cut);
  if (!is_cut) return;

  const ReduceTiling joining(typical_bound(outputs), typical_bound(parts), true);
  WrittenKernel second(lowering, instruction, "reduce_parts", joining.threads, "kernels/reduce.hpp");
  second.open_lambda("load", "i64 output, i64 part", reducer);
  second.kernel.line("return view_as<const ", reducer, ">(", second.kernel.read(partials), ")[output * ",
                     second.kernel.size(parts), " + part];");
  second.close_lambda();
  finish(second, joining, parts, true);
}

void lower_cumulate(Lowering& lowering, const Instruction& instruction) {
  const op::Cumulate& cumulate = *instruction.as<op::Cumulate>();
  const Value x = instruction.inputs[0];
  const std::string reducer = reducer_name(cumulate.kind, x.dtype());
  const Dim& length = x.dim(cumulate.axis);
  const Dim rows = element_count(without_axes(x.shape(), {cumulate.axis}));
  const BufferId result = lowering.add_result(instruction.result());
  const bool by_thread = typical_bound(length) <= 32 || typical_bound(rows) >= 4096;
  const int threads = by_thread ? 128 : power_of_two(typical_bound(length) / 8, 64, 512);

  WrittenKernel written(lowering, instruction, "cumulate", threads, "kernels/reduce.hpp");
  KernelWriter& kernel = written.kernel;
  const auto element = [&] {
    return index_in_row(written.code, x.shape(), {cumulate.axis}, "row",
                        cumulate.reverse ? kernel.size(length) + " - 1 - position" : "position");
  };
  written.open_lambda("load", "i64 row, i64 position", reducer);
  kernel.line("return ", reducer, "::of(", written.code.element(x, element()), ", position);");
  written.close_lambda();
  written.open_lambda("store", cat("i64 row, i64 position, ", reducer, " total"));
  written.code.store(result, {element()}, {"total.result()"});
  written.close_lambda();
  kernel.line(by_thread ? "cumulate_by_thread<" : "cumulate_by_block<", threads, ", ", cumulate.exclusive,
              ", ", reducer, ">(", kernel.size(rows), ", ", kernel.size(length), ", load, store);");
  written.launch(min(ceil_div(lowering.plan.bound(rows), by_thread ? threads : 1), kMostBlocks));
}

}  // namespace dg::gpu
