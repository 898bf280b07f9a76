#include "targets/gpu/lowering/loops.hpp"

#include <algorithm>
#include <numeric>
#include <set>
#include <unordered_set>
#include <utility>

#include "base/stop.hpp"
#include "ir/edit.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/plan/size_text.hpp"

namespace dg::gpu {
namespace {

// A longer loop fills the GPU alone, and sharing a launch would only delay its users.
constexpr int64_t kMostSharedElements = 1 << 18;
constexpr size_t kMostSharedLoops = 48;
// Well below the 512 words that a kernel's argument may have.
constexpr size_t kMostSharedArguments = 112;

struct GuardsOrder {
  bool operator()(const std::vector<Dim>& a, const std::vector<Dim>& b) const {
    return std::lexicographical_compare(a.begin(), a.end(), b.begin(), b.end(), DimOrder());
  }
};

}  // namespace

Value before_fused_reshapes(Value value, const StoredValues& stored) {
  while (value.as<op::Reshape>() != nullptr && !stored.contains(value)) value = value.input(0);
  return value;
}

void LoopQueue::add_store(const Value& value, BufferId target) {
  const auto own = stored_.find(value);
  add_parts(value, own == stored_.end() || own->second != target, target, std::nullopt);
}

void LoopQueue::add_parts(const Value& value, bool is_copy, BufferId target,
                          const std::optional<Placement>& placement) {
  if (value.count() == 0) return;
  const bool is_computed = !is_copy || !stored_.contains(value);
  const auto* concat = value.as<op::Concat>();
  if (is_computed && concat != nullptr) {
    Placement part = placement.value_or(Placement{value.shape(), Shape(value.rank())});
    for (const Dim& symbol : used_symbols(*value.instruction)) part.symbols.insert(symbol);
    for (const Value& input : value.instruction->inputs) {
      add_parts(input, true, target, part);
      part.origin[concat->axis] = part.origin[concat->axis] + input.dim(concat->axis);
    }
    return;
  }
  by_target_[target].push_back(
      add_loop({.value = value, .is_copy = is_copy, .target = target, .placement = placement}));
}

void LoopQueue::add_read_size(const Instruction& instruction) {
  by_symbol_[instruction.symbols[0]] =
      add_loop({.value = instruction.inputs[0], .is_copy = true, .read_size = &instruction});
}

size_t LoopQueue::add_loop(Loop loop) {
  loop.condition = plan_.condition;
  loop.sources = loop.is_copy ? sources_of(nullptr, {loop.value})
                              : sources_of(loop.value.instruction, loop.value.instruction->inputs);
  if (loop.placement)
    loop.sources.symbols.insert(loop.placement->symbols.begin(), loop.placement->symbols.end());
  loop.needs = loops_behind(loop.sources);
  loops_.push_back(std::move(loop));
  return loops_.size() - 1;
}

// `user` is the instruction that reads the values, or null if they are only copied.
LoopQueue::Sources LoopQueue::sources_of(const Instruction* user, Values values) const {
  Sources sources;
  const auto add_symbols = [&](const std::vector<Dim>& symbols) {
    sources.symbols.insert(symbols.begin(), symbols.end());
  };
  add_symbols(plan_.condition.symbols());
  if (user != nullptr) add_symbols(used_symbols(*user));
  std::unordered_set<Value> seen;
  while (!values.empty()) {
    const Value value = values.back();
    values.pop_back();
    if (!seen.insert(value).second) continue;
    if (const auto buffer = stored_.find(value); buffer != stored_.end()) {
      sources.buffers.push_back(buffer->second);
      for (const Dim& size : value.shape()) add_symbols(size.symbols());
    } else {
      add_symbols(used_symbols(*value.instruction));
      values.insert(values.end(), value.instruction->inputs.begin(), value.instruction->inputs.end());
    }
  }
  return sources;
}

// The waiting loops that write them.
std::vector<size_t> LoopQueue::loops_behind(const Sources& sources) const {
  std::set<size_t> found;
  const auto add = [&](size_t loop) {
    if (!loops_[loop].is_done) found.insert(loop);
  };
  for (const Dim& symbol : sources.symbols) {
    if (const auto loop = by_symbol_.find(symbol); loop != by_symbol_.end()) add(loop->second);
  }
  for (const BufferId buffer : sources.buffers) {
    if (const auto writers = by_target_.find(buffer); writers != by_target_.end())
      std::ranges::for_each(writers->second, add);
  }
  return {found.begin(), found.end()};
}

void LoopQueue::flush_for(const Instruction& instruction) {
  flush(loops_behind(sources_of(&instruction, instruction.inputs)));
}

void LoopQueue::flush_for(BufferId buffer) { flush(by_target_[buffer]); }

void LoopQueue::flush_all() {
  std::vector<size_t> all(loops_.size());
  std::iota(all.begin(), all.end(), 0);
  flush(all);
}

// Loops go in waves, each as late as its users allow.
void LoopQueue::flush(const std::vector<size_t>& wanted) {
  std::map<size_t, size_t, std::greater<>> waves_before_end;
  for (const size_t loop : wanted) waves_before_end[loop] = 0;
  std::map<size_t, std::vector<size_t>, std::greater<>> waves;
  for (const auto& [loop, wave] : waves_before_end) {
    if (std::exchange(loops_[loop].is_done, true)) continue;
    waves[wave].push_back(loop);
    for (const size_t needed : loops_[loop].needs)
      waves_before_end[needed] = std::max(waves_before_end[needed], wave + 1);
  }
  const Dim condition = plan_.condition;
  for (const auto& [wave, loops] : waves) launch_wave({loops.rbegin(), loops.rend()});
  plan_.condition = condition;
}

// Loops share a launch only under the same guards, or a failed check would stop one that it does not concern.
void LoopQueue::launch_wave(const std::vector<size_t>& loops) {
  const auto is_small = [](const Loop& loop) {
    return typical_bound(loop.value.count()) <= kMostSharedElements;
  };
  // Those that may share: the small ones, and the parts of one whole.
  struct Peers {
    std::vector<size_t> small;
    std::map<BufferId, std::vector<size_t>> parts;
  };
  std::map<std::vector<Dim>, Peers, GuardsOrder> by_guards;
  std::map<size_t, Peers*> waiting;
  for (const size_t number : loops) {
    const Loop& loop = loops_[number];
    plan_.condition = loop.condition;
    Peers& peers =
        by_guards[joined(plan_.guards(loop.sources.buffers, loop.sources.symbols), {loop.condition})];
    if (is_small(loop)) peers.small.push_back(number);
    if (loop.placement) peers.parts[loop.target].push_back(number);
    waiting[number] = &peers;
  }
  while (!waiting.empty()) {
    const auto [number, peers] = *waiting.begin();
    const Loop& first = loops_[number];
    std::set<size_t> candidates = {number};
    const auto take = [&](std::vector<size_t>& from) {
      candidates.insert(from.begin(), from.end());
      from.clear();
    };
    if (is_small(first)) take(peers->small);
    if (first.placement) take(peers->parts[first.target]);
    std::vector<size_t> together;
    for (const size_t candidate : candidates) {
      if (waiting.erase(candidate) != 0) together.push_back(candidate);
    }
    plan_.condition = first.condition;
    launch_together(together);
  }
}

void LoopQueue::launch_together(const std::vector<size_t>& loops) {
  for (size_t next = 0; next < loops.size();) {
    const Value last = before_fused_reshapes(loops_[loops[next]].value, stored_);
    const bool only_copies = loops_[loops[next]].is_copy && stored_.contains(last);
    KernelWriter kernel(plan_, {only_copies ? "loop_copy" : cat("loop_", last.instruction->op.name())},
                        kLoopThreads);
    ElementWriter code(kernel, stored_);
    Dim blocks = 1;
    int64_t sections = 0;
    for (; next < loops.size() && sections < int64_t{kMostSharedLoops} &&
           kernel.argument_count() < kMostSharedArguments;
         ++next) {
      code.open(loops.size() == 1 ? "" : cat("if (block_id(1) == ", sections, ')'));
      blocks = max(blocks, write_loop(code, loops_[loops[next]]));
      code.close();
      ++sections;
    }
    std::move(kernel).launch({blocks, sections, 1});
  }
}

Dim LoopQueue::write_loop(ElementWriter& code, const Loop& loop) const {
  check_stop();
  const int64_t width = loop_width(loop.value.type());
  Lanes lanes = code.open_grid_loop(loop.value.shape(), width);
  const Names values = loop.is_copy ? code.elements(loop.value, lanes) : code.compute(loop.value, lanes);
  if (loop.read_size != nullptr) {
    const Dim& symbol = loop.read_size->symbols[0];
    const std::string high = integer_literal(symbol.interval().max);
    const std::string number =
        loop.value.dtype() == DType::kU64 ? cat("least<u64>(", values[0], ", ~0ULL >> 1)") : values[0];
    code.kernel().line(code.kernel().define(symbol), " = least<i64>(greatest<i64>(", number, ", ",
                       integer_literal(symbol.interval().min), "), ", high, ");");
    merge_origins(code.kernel().info().origins, loop.read_size->origins);
  } else {
    if (loop.placement) {
      code.kernel().covers(loop.placement->symbols);
      lanes = map_lanes(lanes, loop.placement->whole, [&](Shape at) {
        std::ranges::transform(at, loop.placement->origin, at.begin(), std::plus());
        return at;
      });
    }
    code.store(loop.target, lanes, values);
  }
  code.close();
  return loop_blocks(plan_, loop.value.count(), width);
}

}  // namespace dg::gpu
