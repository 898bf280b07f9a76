// Row fusions. A thread takes a block of rows through all the passes while it is in the cache, and keeps for
// that block alone whatever several passes read.

#include <algorithm>
#include <set>
#include <unordered_map>

#include "base/threads.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/reduction.hpp"

namespace dg::cpu {
namespace {

// Each computes one value of the region for a block: a reduction, a result, or what later passes share.
Values passes_of(const Module& region) {
  struct Uses {
    std::set<const Instruction*> passes;
    bool in_order = true;  // all read it at their own positions, and so within the block
  };
  std::unordered_map<const Instruction*, Uses> uses;
  Values passes;
  for (size_t number = region.instructions.size(); number-- > 0;) {
    const auto& instruction = region.instructions[number];
    if (instruction->inputs.empty()) continue;
    Uses own = uses[instruction.get()];
    const Value value = instruction->result();
    const bool reduces = value.as<op::Reduce>() != nullptr;
    const bool reshapes = value.as<op::Reshape>() != nullptr;
    const bool is_shared =
        own.passes.size() > 1 && own.in_order && !reshapes && value.as<op::Broadcast>() == nullptr;
    if (reduces || is_shared || std::ranges::count(region.outputs, value) > 0) {
      passes.insert(passes.begin(), value);
      own = {{instruction.get()}};
    }
    for (const Value& input : instruction->inputs) {
      Uses& theirs = uses[input.instruction];
      theirs.passes.insert(own.passes.begin(), own.passes.end());
      theirs.in_order &=
          own.in_order && (reduces || reshapes ||
                           (instruction->op.form() == Form::kElementwise && input.rank() == value.rank()));
    }
  }
  return passes;
}

// Serves one thread.
class RowPass {
 public:
  // `result` is null unless the value is one of the region's. Later passes find it in `frame`.
  RowPass(Value value, const Tensor* result, int64_t rows, int64_t block_rows, Frame& frame)
      : each_(frame.count(value) / rows),
        width_(size_of(value.dtype())),
        is_whole_(result != nullptr),
        memory_(is_whole_ ? *result : Tensor(value.dtype(), {block_rows, each_})),
        slab_{memory_.data()} {
    if (value.as<op::Reduce>() != nullptr) {
      reducer_.emplace(*value.instruction, frame);
    } else if (each_ > 0) {
      reader_ = make_reader(value, frame);
    }
    frame.hold(value, &slab_);
  }

  void run(int64_t first, int64_t end) {
    if (!is_whole_) slab_.first = first * each_;
    std::byte* to = memory_.data() + (((first * each_) - slab_.first) * width_);
    if (reducer_) reducer_->reduce(first, end, to);
    if (reader_) reader_->read_range(first * each_, end * each_, to, width_);
  }

 private:
  int64_t each_;  // elements for a row
  size_t width_;
  bool is_whole_;
  Tensor memory_;
  Slab slab_;
  std::optional<Reducer> reducer_;
  std::unique_ptr<Reader> reader_;
};

void run_rows(const Instruction& fusion, const Values& values, Frame& frame) {
  constexpr int64_t kBlockElements = 4 * kTile;
  const Instruction& hero = op::hero_of(fusion);
  std::unordered_map<Value, Tensor> results;
  for (const Value& output : fusion.modules[0].outputs) results[output] = frame.allocate(output);
  const int64_t rows = frame.count(hero.result());
  const int64_t length = std::max<int64_t>(frame.count(hero.inputs[0]) / std::max<int64_t>(rows, 1), 1);
  const int64_t block_rows = std::clamp<int64_t>(kBlockElements / length, 1, std::max<int64_t>(rows, 1));
  parallel_for(rows, length * std::ssize(values), [&](int64_t begin, int64_t end) {
    Frame own = frame.inner();
    std::vector<std::unique_ptr<RowPass>> passes;
    for (const Value& value : values) {
      const auto result = results.find(value);
      passes.push_back(std::make_unique<RowPass>(value, result != results.end() ? &result->second : nullptr,
                                                 rows, block_rows, own));
    }
    for (int64_t row = begin; row < end; row += block_rows) {
      for (const auto& pass : passes) pass->run(row, std::min(end, row + block_rows));
    }
  });
  for (const auto& [output, tensor] : results) frame.set(output, tensor);
}

}  // namespace

bool suits_row_fusion(const Instruction& reduction) {
  constexpr int64_t kLeastRows = 8;
  if (!Reducer::serves(reduction)) return false;
  const Value result = reduction.result();
  const int64_t last = reduction.as<op::Reduce>()->axes.back();
  return element_count(axes_of(result.shape(), last + 1, result.rank())) == 1 &&
         typical(result.count()) >= kLeastRows;
}

std::optional<Operation> row_operation(const Instruction& fusion) {
  const Module& region = fusion.modules[0];
  for (const auto& inner : region.instructions) {
    if (!inner->inputs.empty() && !is_fusable(*inner) && !Reducer::serves(*inner)) return std::nullopt;
  }
  return Operation{[&fusion, passes = passes_of(region)](Frame& frame) { run_rows(fusion, passes, frame); }};
}

}  // namespace dg::cpu
