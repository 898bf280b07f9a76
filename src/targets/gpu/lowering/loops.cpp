#include <algorithm>
#include <map>

#include "base/stop.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/lowering.hpp"
#include "targets/gpu/lowering/updates.hpp"
#include "targets/gpu/plan/size_text.hpp"

// A loop fusion: each result, and each size that it reads, is a loop in a section of the grid.
namespace dg::gpu {
namespace {

constexpr int64_t kMostSections = 48;
// Well below the 512 words that a kernel's argument may have.
constexpr size_t kMostSharedArguments = 112;

struct Loop {
  Value value;
  BufferId target = 0;
  // A part of a concat goes straight to its place in the whole.
  Shape whole;
  Shape origin;
  const Instruction* read_size = nullptr;
};

void add_parts(const Loop& loop, std::vector<Loop>& loops) {
  if (loop.value.count() == 0) return;
  // Only the whole's shape matters to the places of its parts.
  const Value value = loop.whole.empty() ? op::without_reshapes(loop.value) : loop.value;
  const auto* concat = value.as<op::Concat>();
  if (concat == nullptr) return loops.push_back(loop);
  Loop part = loop.whole.empty() ? Loop{{}, loop.target, value.shape(), Shape(value.rank())} : loop;
  for (const Value& input : value.instruction->inputs) {
    part.value = input;
    add_parts(part, loops);
    part.origin[concat->axis] = part.origin[concat->axis] + input.dim(concat->axis);
  }
}

Dim is_in_place(const Lowering& lowering, const Loop& loop) {
  const auto source = lowering.bindings.stored.find(op::without_reshapes(loop.value));
  const bool is_copy = source != lowering.bindings.stored.end() && loop.read_size == nullptr &&
                       loop.origin == Shape(loop.origin.size());
  return is_copy ? lowering.plan.is_in_place(source->second, loop.target) : 0;
}

void write_size(KernelWriter& kernel, const Instruction& read_size, Code number) {
  const Dim& symbol = read_size.symbols[0];
  if (read_size.inputs[0].dtype() == DType::kU64) number = call("least", {"u64"}, {number, "~0ULL >> 1"});
  number = call("greatest", {"i64"}, {number, integer_literal(symbol.interval().min)});
  kernel.assign(kernel.define(symbol),
                call("least", {"i64"}, {number, integer_literal(symbol.interval().max)}));
}

// What a choice keeps of a tensor that lies where its result does needs neither a load nor a store.
void skip_kept(const Lowering& lowering, ElementWriter& code, const Loop& loop, const Lanes& lanes) {
  for (const auto& [path, kept_if] : masked_updates(loop.value)) {
    const Dim is_in_place = lowering.plan.is_in_place(lowering.bindings.stored.at(path.back()), loop.target);
    if (!is_in_place.is_symbol()) continue;
    const Value mask = loop.value.input(0);
    Names terms = code.elements(mask, mask.rank() == 0 ? Lanes(1) : lanes);
    for (Code& term : terms) term = (kept_if ? "" : "!") + term;
    code.kernel().line("if (", code.text(is_in_place), " && ", join(terms, " && "), ") continue;");
  }
}

// Returns the blocks that it needs.
Dim write_loop(const Lowering& lowering, ElementWriter& code, const Loop& loop) {
  check_stop();
  const int64_t width = loop_width(loop.value.type());
  Lanes lanes = code.open_grid_loop(loop.value.shape(), width);
  if (loop.whole.empty() && loop.read_size == nullptr) skip_kept(lowering, code, loop, lanes);
  const Names values = code.elements(loop.value, lanes);
  if (!loop.whole.empty()) {
    lanes = map_lanes(lanes, loop.whole, [&](Shape at) {
      std::ranges::transform(at, loop.origin, at.begin(), std::plus());
      return at;
    });
  }
  loop.read_size != nullptr ? write_size(code.kernel(), *loop.read_size, values[0])
                            : code.store(loop.target, lanes, values);
  code.close();
  return loop_blocks(code.kernel().plan(), loop.value.count(), width);
}

void launch_loops(Lowering& lowering, const std::vector<Loop>& loops) {
  // Only a concat of very many parts takes several launches.
  for (size_t next = 0; next < loops.size();) {
    const Instruction& last = *op::without_reshapes(loops[next].value).instruction;
    FusionKernel written(
        lowering, cat("loop_", last.as<op::Parameter>() != nullptr ? "copy" : last.op.name()), kLoopThreads);
    Dim blocks = 1;
    int64_t sections = 0;
    for (; next < loops.size() && sections < kMostSections &&
           written.kernel.argument_count() < kMostSharedArguments;
         ++next, ++sections) {
      written.code.when(loops.size() == 1 ? "" : cat("block_id(1) == ", sections),
                        [&] { blocks = max(blocks, write_loop(lowering, written.code, loops[next])); });
    }
    written.launch(blocks, sections);
  }
}

}  // namespace

void lower_loops(Lowering& lowering) {
  const Module& region = lowering.region();
  std::vector<Loop> loops;
  for (size_t i = 0; i < region.outputs.size(); ++i)
    add_parts({region.outputs[i], lowering.add_result(i)}, loops);
  for (const auto& inner : region.instructions) {
    if (inner->as<op::ReadSize>() != nullptr)
      loops.push_back({.value = inner->inputs[0], .read_size = inner.get()});
  }
  std::map<Dim, std::vector<Loop>, DimOrder> by_need;
  for (const Loop& loop : loops) by_need[negated(is_in_place(lowering, loop))].push_back(loop);
  for (const auto& entry : by_need)
    lowering.plan.when(entry.first, [&] { launch_loops(lowering, entry.second); });
}

}  // namespace dg::gpu
