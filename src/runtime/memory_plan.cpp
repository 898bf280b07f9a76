#include "runtime/memory_plan.hpp"

#include <algorithm>
#include <bitset>
#include <numeric>
#include <optional>

#include "base/error.hpp"
#include "base/stop.hpp"

namespace dg {
namespace {

constexpr size_t kRoundSteps = MemoryPlan::kRoundSteps;

// The first step of a round waits for all the loose ends of the last one, and the other steps for it.
void part_rounds(std::vector<std::vector<size_t>>& after) {
  std::vector<bool> awaited(after.size());
  for (size_t step = 0; step < after.size(); ++step) {
    const size_t first = step - (step % kRoundSteps);
    std::vector<size_t>& waits = after[step];
    if (first > 0) {
      std::erase_if(waits, [&](size_t earlier) { return earlier < first; });
      for (size_t earlier = first - kRoundSteps; step == first && earlier < first; ++earlier) {
        if (!awaited[earlier]) waits.push_back(earlier);
      }
      if (waits.empty()) waits.push_back(first);
    }
    for (const size_t earlier : waits) awaited[earlier] = true;
  }
}

// Memory that is taken: by one buffer of the round, or for the whole round by some of earlier ones.
struct Taken {
  size_t begin;
  size_t end;
  std::optional<size_t> member;
};

size_t aligned(size_t bytes) {
  return (bytes + MemoryPlan::kAlignment - 1) / MemoryPlan::kAlignment * MemoryPlan::kAlignment;
}

// Sorted, with neighbours joined, so that thousands of long-lived buffers make a short list.
std::vector<Taken> taken_by(std::vector<size_t> buffers, const MemoryPlan::Layout& layout) {
  std::ranges::sort(buffers, {}, [&](size_t buffer) { return layout.offsets[buffer]; });
  std::vector<Taken> taken;
  for (const size_t buffer : buffers) {
    const size_t begin = layout.offsets[buffer];
    if (taken.empty() || taken.back().end < begin) taken.push_back({begin, begin});
    taken.back().end = std::max(taken.back().end, aligned(begin + layout.sizes[buffer]));
  }
  return taken;
}

}  // namespace

MemoryPlan::MemoryPlan(std::vector<Buffer> buffers, std::vector<std::vector<size_t>>& after)
    : buffers_(std::move(buffers)), rounds_((after.size() + kRoundSteps - 1) / kRoundSteps) {
  part_rounds(after);
  for (size_t buffer = 0; buffer < buffers_.size(); ++buffer)
    rounds_[buffers_[buffer].steps.front() / kRoundSteps].buffers.push_back(buffer);
  for (size_t round = 0; round < rounds_.size(); ++round) compare_lifetimes(round, after);
}

void MemoryPlan::compare_lifetimes(size_t round, const std::vector<std::vector<size_t>>& after) {
  check_stop();
  const size_t first = round * kRoundSteps;
  const size_t end = std::min(first + kRoundSteps, after.size());
  std::vector<std::bitset<kRoundSteps>> ancestors(end - first);
  for (size_t step = first; step < end; ++step) {
    for (const size_t earlier : after[step]) {
      if (earlier >= first) (ancestors[step - first] |= ancestors[earlier - first]).set(earlier - first);
    }
  }
  const std::vector<size_t>& members = rounds_[round].buffers;
  for (const size_t buffer : members) {
    auto before = ~std::bitset<kRoundSteps>();
    for (const size_t step : buffers_[buffer].steps) {
      if (step < end) before &= ancestors[step - first];
    }
    std::vector<bool>& ended = rounds_[round].ended_before.emplace_back(members.size());
    for (size_t other = 0; other < members.size(); ++other) {
      const std::vector<size_t>& steps = buffers_[members[other]].steps;
      ended[other] = std::all_of(steps.rbegin(), steps.rend(),
                                 [&](size_t step) { return step < end && before[step - first]; });
    }
  }
}

// Largest first, each in the lowest gap among the buffers that are alive with it.
void MemoryPlan::place(const Round& round, const std::vector<size_t>& held, Layout& layout) {
  std::vector<size_t> order(round.buffers.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(),
                           [&](size_t member) { return layout.sizes[round.buffers[member]]; });
  std::vector<Taken> taken = taken_by(held, layout);
  for (const size_t member : order) {
    const size_t bytes = layout.sizes[round.buffers[member]];
    size_t offset = 0;
    for (const auto& [begin, end, other] : taken) {
      if (begin >= offset + bytes) break;
      if (other && (round.ended_before[member][*other] || round.ended_before[*other][member])) continue;
      offset = std::max(offset, end);
    }
    layout.offsets[round.buffers[member]] = offset;
    layout.bytes = std::max(layout.bytes, offset + bytes);
    taken.insert(std::ranges::upper_bound(taken, offset, {}, &Taken::begin),
                 {offset, aligned(offset + bytes), member});
  }
}

std::vector<size_t> MemoryPlan::needs(const SizeValues& sizes) const {
  SizeEvaluator evaluate(sizes);
  std::vector<size_t> all;
  for (const Buffer& buffer : buffers_) {
    const int64_t bytes = std::max<int64_t>(evaluate(buffer.bytes), 0);
    if (bytes > kMostBytes) throw RunError() << "out of memory: a tensor needs " << bytes << " bytes";
    all.push_back(bytes);
  }
  return all;
}

MemoryPlan::Layout MemoryPlan::lay_out(std::vector<size_t> needs) const {
  Layout layout = {std::vector<size_t>(buffers_.size()), std::move(needs)};
  std::vector<size_t> held;  // the buffers of earlier rounds that are still in use
  for (size_t round = 0; round < rounds_.size(); ++round) {
    std::erase_if(held, [&](size_t buffer) { return buffers_[buffer].steps.back() < round * kRoundSteps; });
    place(rounds_[round], held, layout);
    if (layout.bytes > kMostBytes)
      throw RunError() << "out of memory: a run needs " << layout.bytes << " bytes";
    held.insert(held.end(), rounds_[round].buffers.begin(), rounds_[round].buffers.end());
  }
  return layout;
}

}  // namespace dg
