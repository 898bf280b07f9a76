#include "passes/loop_fusion.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/hash.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/dim_values.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/queries.hpp"

namespace dg {
namespace {

// Below this many elements, a launch costs more than computing them twice.
constexpr int64_t kSmallTensor = 1 << 16;
// The most operations behind one element: for any loop, and for a kernel that reads its input several times
// or with few threads.
constexpr size_t kMostOperations = 384;
constexpr size_t kFewOperations = 24;
// Views are not operations, but each is a level of recursion for whoever follows a fused chain.
constexpr int kLongestChain = 1024;
constexpr size_t kMostBranches = 8;
constexpr int64_t kLongestSerialReduction = 16;

using rules::can_fault;
using rules::is_one_of;

bool is_source(const Instruction& instruction) {
  return is_one_of<op::Constant, op::Sizes, op::Iota>(instruction);
}
bool has_inner_loop(const Instruction& instruction) {
  return is_one_of<op::Pool, op::RoiAlign, op::Reduce>(instruction);
}

int64_t most_elements(const Value& value) { return typical_bound(value.count()); }

// Whether each element of that input is read several times.
bool reuses(const Instruction& user, size_t position) {
  if (is_one_of<op::Pool, op::RoiAlign>(user)) return true;
  return is_fusible(user) && !is_one_of<op::Concat>(user) &&
         user.inputs[position].count() != user.result().count() &&
         (is_one_of<op::Broadcast, op::Pointwise>(user) ||
          most_elements(user.inputs[position]) < most_elements(user.result()));
}

// Whether some elements of that input may never be read.
bool skips(const Instruction& user, size_t position) {
  if (is_one_of<op::Slice, op::Pool, op::SelectTopK, op::Nms>(user)) return true;
  if (is_one_of<op::Broadcast, op::Pointwise>(user)) {
    const Dim count = user.result().count();
    return count.interval().min == 0 &&
           !provably(less_equal(equal(count, 0), equal(user.inputs[position].count(), 0)));
  }
  return is_one_of<op::Gather, op::RoiAlign>(user) ? position == 0
                                                   : is_one_of<op::Scatter>(user) && position == 2;
}

size_t operations_allowed(const Instruction& user) {
  if (is_one_of<op::TopK, op::Nms, op::Cumulate, op::Pool, op::RoiAlign>(user)) return kFewOperations;
  const bool few_threads = is_one_of<op::Reduce>(user) && most_elements(user.result()) < 64;
  return few_threads || is_one_of<op::NonZero>(user) ? 2 * kFewOperations : kMostOperations;
}

class FusionPlanner {
 public:
  explicit FusionPlanner(const Module& module) {
    for (const auto& instruction : module.instructions) {
      if (is_fusible(*instruction)) fused.insert(instruction.get());
    }
    if (switch_on("DISABLE_POINTWISE_FUSION")) {
      std::erase_if(fused, [](const Instruction* instruction) { return !is_source(*instruction); });
    }
    for (const Value& output : module.outputs)
      add_consumer(uses_[output.instruction], {.root = &output, .whole = true});
    for (auto at = module.instructions.rbegin(); at != module.instructions.rend(); ++at) {
      check_stop();
      store_if_shared(**at);
    }
    for (const auto& instruction : module.instructions) {
      store_if_too_long(*instruction);
      store_if_too_deep(*instruction);
      check_stop();
    }
  }

  std::unordered_set<const Instruction*> fused;

 private:
  // How a fused instruction's elements are consumed.
  struct Use {
    const void* root = nullptr;  // the loop that they end up in
    bool repeated = false;       // in several loops, or several times in one
    bool forks = false;          // along several paths
    bool whole = false;          // one of which reads them all
    int64_t work = 0;            // the most elements of anything that they go into, on the way to a root
  };

  // Each operation counts once for each distinct index that it is computed at.
  using Operations = std::unordered_set<uint64_t>;

  static void add_consumer(Use& use, const Use& consumer) {
    use.repeated |= consumer.repeated || (use.root != nullptr && use.root != consumer.root);
    use.forks |= consumer.forks || use.root != nullptr;
    use.whole |= consumer.whole;
    use.work = std::max(use.work, consumer.work);
    use.root = consumer.root;
  }

  // A short chain on one stored tensor moves no more memory than its own result would.
  static bool is_cheap_to_repeat(const Instruction& instruction, int depth = 0) {
    if (!is_fusible(instruction) || is_source(instruction)) return true;
    if (depth > 6 || !(op::is_view(instruction.op) || is_one_of<op::Pointwise, op::Convert>(instruction)))
      return false;
    const auto is_full = [](const Value& input) {
      return input.rank() > 0 && input.as<op::Broadcast>() == nullptr;
    };
    return std::ranges::count_if(instruction.inputs, is_full) <= 1 &&
           std::ranges::all_of(instruction.inputs, [&](const Value& input) {
             return !is_full(input) || is_cheap_to_repeat(*input.instruction, depth + 1);
           });
  }

  static bool is_worth_storing(const Instruction& instruction, const Use& use) {
    if (is_source(instruction) || op::is_view(instruction.op)) return false;
    if (is_one_of<op::Concat>(instruction) && instruction.inputs.size() > kMostBranches) return true;
    // A bad index is an error even if no result needs the element that it picks.
    if (!use.whole && can_fault(instruction)) return true;
    if (has_inner_loop(instruction)) return use.repeated || use.forks;
    return use.repeated && std::max(use.work, most_elements(instruction.result())) > kSmallTensor &&
           !is_cheap_to_repeat(instruction);
  }

  void store_if_shared(const Instruction& instruction) {
    if (fused.contains(&instruction) && is_worth_storing(instruction, uses_[&instruction]))
      fused.erase(&instruction);
    const bool needs_buffers = is_one_of<op::Conv, op::MatMul>(instruction) || !instruction.modules.empty();
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      Value input = instruction.inputs[i];
      Use consumer =
          fused.contains(&instruction) ? uses_[&instruction] : Use{.root = &instruction, .whole = true};
      consumer.repeated |= reuses(instruction, i);
      if (is_fusible(instruction) && !is_one_of<op::Concat>(instruction))
        consumer.work = std::max(consumer.work, most_elements(instruction.result()));
      consumer.whole &= !skips(instruction, i);
      add_consumer(uses_[input.instruction], consumer);
      if (!needs_buffers) continue;
      while (input.as<op::Reshape>() != nullptr) input = input.input(0);
      if (input.as<op::Constant>() == nullptr) fused.erase(input.instruction);
    }
  }

  Operations operations_of(const Instruction& instruction) const {
    const auto own = reinterpret_cast<uint64_t>(&instruction);
    if (!fused.contains(&instruction)) return {own};
    const auto found = operations_.find(&instruction);
    return found != operations_.end() ? found->second : with_inputs(instruction);
  }

  Operations with_inputs(const Instruction& instruction) const {
    const auto own = reinterpret_cast<uint64_t>(&instruction);
    const bool keeps_index = is_one_of<op::Pointwise, op::Convert, op::Bitcast, op::Reshape>(instruction);
    Operations all;
    const bool is_loaded = is_one_of<op::Constant>(instruction) && instruction.result().count() != 1;
    if (is_loaded || (!op::is_view(instruction.op) && !is_source(instruction))) all.insert(own);
    for (size_t i = 0; i < instruction.inputs.size(); ++i) {
      for (const uint64_t operation : operations_of(*instruction.inputs[i].instruction)) {
        all.insert(keeps_index ? operation : hash_combine(operation, own + i));
      }
    }
    return all;
  }

  void store_under_views(Value value) {
    while (op::is_view(value.instruction->op) && fused.contains(value.instruction)) value = value.input(0);
    if (!is_source(*value.instruction)) fused.erase(value.instruction);
  }

  void store_if_too_long(const Instruction& instruction) {
    if (op::is_view(instruction.op)) return;
    const auto length = [&](const Value& value) { return operations_of(*value.instruction).size(); };
    for (const Value& input : instruction.inputs) {
      if (length(input) > operations_allowed(instruction)) store_under_views(input);
    }
    if (!fused.contains(&instruction)) return;
    Operations all = with_inputs(instruction);
    if (all.size() > kMostOperations && is_one_of<op::Concat>(instruction)) {
      fused.erase(&instruction);  // each part then has its own loop
      return;
    }
    for (size_t tries = 0; all.size() > kMostOperations && tries < instruction.inputs.size(); ++tries) {
      store_under_views(*std::ranges::max_element(instruction.inputs, {}, length));
      all = with_inputs(instruction);
    }
    operations_[&instruction] = std::move(all);
  }

  void store_if_too_deep(const Instruction& instruction) {
    int depth = 0;
    for (const Value& input : instruction.inputs) {
      if (fused.contains(input.instruction)) depth = std::max(depth, depths_.at(input.instruction) + 1);
    }
    depths_[&instruction] = depth;
    if (depth >= kLongestChain && !is_one_of<op::Reshape>(instruction)) fused.erase(&instruction);
  }

  std::unordered_map<const Instruction*, int> depths_;
  std::unordered_map<const Instruction*, Use> uses_;
  std::unordered_map<const Instruction*, Operations> operations_;
};

}  // namespace

bool is_fusible(const Instruction& instruction) {
  if (const auto* reduce = instruction.as<op::Reduce>()) {
    Dim length = 1;
    for (const int64_t axis : reduce->axes) length = length * instruction.inputs[0].dim(axis);
    return length.interval().max <= kLongestSerialReduction;
  }
  return is_source(instruction) || op::is_view(instruction.op) ||
         is_one_of<op::Pointwise, op::Convert, op::Bitcast, op::Concat, op::Gather, op::Ravel, op::Unravel,
                   op::Locate, op::Pool, op::RoiAlign>(instruction);
}

std::unordered_set<const Instruction*> find_fused(const Module& module) {
  return FusionPlanner(module).fused;
}

}  // namespace dg
