#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

namespace dg::gpu {

Ranker::Ranker(const PlanBuilder& plan, DType keys, const Dim& length, const Dim& wanted, bool largest)
    : largest(largest) {
  const int64_t most = plan.bound(length).interval().max;
  words = size_of(keys) == 8 || most >= (int64_t{1} << 32) - 1 ? 2 : 1;
  type = words == 2 ? "u128" : "u64";
  capacity = power_of_two(most, 64, 1024);
  // A block of 1024 leaves each thread too few registers on AMD's GPUs.
  threads = plan.architecture().vendor == Vendor::kAmd ? std::min(capacity, 256) : capacity;
  chunks = max(ceil_div(plan.bound(min(wanted, length)), capacity), 1);
}

std::string Ranker::rank(const std::string& key, const std::string& position) const {
  return call("rank_of", {type, largest}, {key, position});
}

Terms Ranker::arguments() const { return {threads, capacity, type, chunks != 1}; }

void rank_rows(Lowering& lowering, const TensorType& keys, int64_t axis, const Dim& k, bool largest,
               const std::function<std::string(ElementWriter&, const Index&)>& key, BufferId best,
               BufferId order) {
  constexpr int64_t kMostBlocks = 8192;
  const Dim length = keys.shape[axis];
  const Dim rows = element_count(without_axes(keys.shape, {axis}));
  Shape kept = keys.shape;
  kept[axis] = k;
  const Ranker ranker(lowering.plan, keys.dtype, length, k, largest);
  FusionKernel written(lowering, "topk", ranker.threads, "kernels/ranking.hpp");
  KernelWriter& kernel = written.kernel;
  ElementWriter& code = written.code;
  const auto key_at = [&](const Code& row, const Code& position) {
    return key(code, index_in_row(code, keys.shape, axis, row, position));
  };
  const Code source = code.lambda("source", {"i64", "i64"}, ranker.type,
                                  [&](const Names& at) { return ranker.rank(key_at(at[0], at[1]), at[1]); });
  const Code emit = code.procedure("emit", {"i64", "i64", "i64"}, [&](const Names& given) {
    const Code &row = given[0], &position = given[2];
    const Index place = index_in_row(code, kept, axis, row, given[1]);
    code.store(best, {place}, {key_at(row, position)});
    code.store(order, {place}, {position});
  });
  kernel.run(call("top_of_rows", ranker.arguments(),
                  {kernel.size(rows), kernel.size(length), kernel.size(k), source, emit}));
  written.launch(min(lowering.plan.bound(rows) * ranker.chunks, kMostBlocks));
}

void lower_topk(Lowering& lowering, const Instruction& instruction) {
  const op::TopK& topk = *instruction.as<op::TopK>();
  const Value x = instruction.inputs[0];
  if (x.count() == x.dim(topk.axis) && is_worth_a_shortlist(lowering.plan, x.count(), topk.k)) {
    return rank_long_row(lowering, instruction);
  }
  const BufferId best = lowering.add_result(0);
  rank_rows(
      lowering, x.type(), topk.axis, topk.k, topk.largest,
      [&](ElementWriter& code, const Index& at) { return code.element(x, at); }, best,
      lowering.add_result(1));
}

}  // namespace dg::gpu
