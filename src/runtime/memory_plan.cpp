#include "runtime/memory_plan.hpp"

#include <algorithm>
#include <numeric>

#include "base/error.hpp"

namespace dg {
namespace {

// A set of steps.
class StepSet {
 public:
  explicit StepSet(size_t steps, bool full = false) : words_((steps / 64) + 1, full ? ~uint64_t{0} : 0) {}

  void insert(size_t step) { words_[step / 64] |= uint64_t{1} << (step % 64); }
  bool contains(size_t step) const { return ((words_[step / 64] >> (step % 64)) & 1) != 0; }
  void unite(const StepSet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or());
  }
  void intersect(const StepSet& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and());
  }

 private:
  std::vector<uint64_t> words_;
};

}  // namespace

MemoryPlan::MemoryPlan(std::vector<Buffer> buffers, const std::vector<std::vector<size_t>>& after)
    : buffers_(std::move(buffers)) {
  std::vector<StepSet> ancestors(after.size(), StepSet(after.size()));
  for (size_t step = 0; step < after.size(); ++step) {
    for (const size_t earlier : after[step]) {
      ancestors[step].unite(ancestors[earlier]);
      ancestors[step].insert(earlier);
    }
  }
  for (const Buffer& buffer : buffers_) {
    StepSet before(after.size(), true);
    for (const size_t step : buffer.steps) before.intersect(ancestors[step]);
    std::vector<bool>& ended = ended_before_.emplace_back();
    for (const Buffer& other : buffers_) {
      ended.push_back(std::all_of(other.steps.rbegin(), other.steps.rend(),
                                  [&](size_t step) { return before.contains(step); }));
    }
  }
}

MemoryPlan::Layout MemoryPlan::lay_out(const SizeValues& sizes) const {
  constexpr int64_t kMostBytes = int64_t{1} << 48;
  Layout layout;
  layout.offsets.resize(buffers_.size());
  for (const Buffer& buffer : buffers_) {
    const int64_t bytes = std::max<int64_t>(sizes.evaluate(buffer.bytes), 0);
    if (bytes > kMostBytes) throw RunError() << "out of memory: a tensor needs " << bytes << " bytes";
    layout.sizes.push_back(bytes);
  }

  // Largest first, each in the lowest gap among the buffers that are alive with it.
  std::vector<size_t> order(buffers_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t buffer) { return layout.sizes[buffer]; });
  std::vector<size_t> placed;  // by offset
  for (const size_t buffer : order) {
    size_t offset = 0;
    for (const size_t other : placed) {
      if (layout.offsets[other] >= offset + layout.sizes[buffer]) break;
      if (ended_before_[buffer][other] || ended_before_[other][buffer]) continue;
      const size_t end = layout.offsets[other] + layout.sizes[other];
      offset = std::max(offset, (end + kAlignment - 1) / kAlignment * kAlignment);
    }
    layout.offsets[buffer] = offset;
    layout.bytes = std::max(layout.bytes, offset + layout.sizes[buffer]);
    placed.insert(
        std::ranges::upper_bound(placed, offset, {}, [&](size_t other) { return layout.offsets[other]; }),
        buffer);
  }
  return layout;
}

}  // namespace dg
