#include "ir/known_values.hpp"
#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

namespace dg::gpu {
namespace {

// One block for each row and chunk of results, or for very short rows one thread for each key.
void rank_rows(Lowering& lowering, const Ordering& ordering) {
  constexpr int64_t kMostBlocks = 8192, kLongestByThreads = 32;
  const Dim length = ordering.length();
  const Dim rows = ordering.rows();
  const Ranker ranker(lowering.plan, ordering.keys.dtype, length, ordering.k, ordering.largest);
  const bool by_threads = length.interval().max <= kLongestByThreads;
  FusionKernel written(lowering, "topk", by_threads ? kLoopThreads : ranker.threads, "kernels/ranking.hpp");
  KernelWriter& kernel = written.kernel;
  ElementWriter& code = written.code;
  const Code source = code.lambda("source", {"i64", "i64"}, ranker.type, [&](const Names& at) {
    return ranker.rank(ordering.key_at(code, at[0], at[1]), at[1]);
  });
  const Code emit = code.procedure("emit", {"i64", "i64", "i64"}, [&](const Names& given) {
    const Code &row = given[0], &position = given[2];
    ordering.store(code, row, given[1], ordering.key_at(code, row, position), position);
  });
  kernel.run(call(by_threads ? "top_of_short_rows" : "top_of_rows",
                  by_threads ? Terms{kLoopThreads} : ranker.arguments(),
                  {kernel.size(rows), kernel.size(length), kernel.size(ordering.k), source, emit}));
  written.launch(
      by_threads
          ? loop_blocks(lowering.plan, rows * length)
          : min(min(lowering.plan.bound(rows), kMostBlocks) * min(ranker.chunks, kMostBlocks), kMostBlocks));
}

void sort_or(Lowering& lowering, const Ordering& ordering, const std::function<void()>& select) {
  const Dim sorts = is_worth_sorting(lowering.plan, ordering.rows(), ordering.length(), ordering.k);
  lowering.plan.when(negated(sorts), select);
  lowering.plan.when(sorts, [&] { sort_rows(lowering, ordering); });
}

}  // namespace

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

Code Ordering::key_at(ElementWriter& code, const Code& row, const Code& position) const {
  return key(code, index_in_row(code, keys.shape, axis, row, position));
}

void Ordering::store(ElementWriter& code, const Code& row, const Code& place, const Code& value,
                     const Code& position) const {
  Shape kept = keys.shape;
  kept[axis] = k;
  const Index at = index_in_row(code, kept, axis, row, place);
  code.store(best, {at}, {value});
  code.store(order, {at}, {payload ? payload(code, position) : position});
}

void order_rows(Lowering& lowering, const Ordering& ordering) {
  sort_or(lowering, ordering, [&] { rank_rows(lowering, ordering); });
}

void lower_topk(Lowering& lowering, const Instruction& instruction) {
  const op::TopK& topk = *instruction.as<op::TopK>();
  const Value x = instruction.inputs[0];
  Ordering ordering{.keys = x.type(),
                    .axis = topk.axis,
                    .k = topk.k,
                    .largest = topk.largest,
                    .key = [&](ElementWriter& code, const Index& at) { return code.element(x, at); },
                    .best = lowering.add_result(0),
                    .order = lowering.add_result(1)};
  if (!is_float(x.dtype()) && x.dtype() != DType::kU64) {
    const Interval range = element_range(x);
    if (range.within({0, kUnbounded - 1})) ordering.limit = range.max + 1;
  }
  if (ordering.rows() != 1 || !is_worth_a_shortlist(lowering.plan, x.count(), topk.k))
    return order_rows(lowering, ordering);
  sort_or(lowering, ordering, [&] { rank_long_row(lowering, x, ordering); });
}

}  // namespace dg::gpu
