#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {

void lower_cumulate(Lowering& lowering, const Instruction& instruction) {
  constexpr int64_t kMostBlocks = 4096;
  const op::Cumulate& cumulate = *instruction.as<op::Cumulate>();
  const Value x = instruction.inputs[0];
  const std::string reducer = reducer_name(cumulate.kind, x.dtype());
  const Dim& length = x.dim(cumulate.axis);
  const Dim rows = element_count(without_axes(x.shape(), {cumulate.axis}));
  const BufferId result = lowering.add_result();
  const bool by_thread = typical(length) <= 32 || typical(rows) >= 4096;
  const int threads = by_thread ? 128 : power_of_two(typical(length) / 8, 64, 512);

  FusionKernel written(lowering, "cumulate", threads, "kernels/cumulate.hpp");
  KernelWriter& kernel = written.kernel;
  ElementWriter& code = written.code;
  const auto element = [&](const Names& at) {
    return index_in_row(code, x.shape(), cumulate.axis, at[0],
                        cumulate.reverse ? cat(kernel.size(length), " - 1 - ", at[1]) : at[1]);
  };
  const Code load = code.lambda("load", {"i64", "i64"}, reducer, [&](const Names& at) {
    return call(reducer + "::of", {code.element(x, element(at)), at[1]});
  });
  const Code store = code.procedure("store", {"i64", "i64", reducer}, [&](const Names& at) {
    code.store(result, {element(at)}, {at[2] + ".result()"});
  });
  kernel.run(call(by_thread ? "cumulate_by_thread" : "cumulate_by_block",
                  {threads, cumulate.exclusive, reducer},
                  {kernel.size(rows), kernel.size(length), load, store}));
  written.launch(min(ceil_div(lowering.plan.bound(rows), by_thread ? threads : 1), kMostBlocks));
}

}  // namespace dg::gpu
