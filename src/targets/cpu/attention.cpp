#include "targets/cpu/attention.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "base/threads.hpp"
#include "ir/builder.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/contraction.hpp"
#include "targets/cpu/fold_kernels.hpp"
#include "targets/cpu/operations.hpp"
#include "targets/cpu/panels.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {
namespace {

// A row of scores becomes its weights, but for the factor that is returned: a row of the result is shorter.
float weigh(float* row, int64_t count, op::Attention::Zeroed zeroed, float largest) {
  using Zeroed = op::Attention::Zeroed;
  if ((zeroed == Zeroed::kMasked && largest == -HUGE_VALF) ||
      (zeroed == Zeroed::kUndefined && !std::isfinite(largest))) {
    std::fill_n(row, count, 0);
    return 1;
  }
  return 1 / product_kernels().exponentiate(row, count, largest);
}

// One head's keys or values, which are packed for its first block of queries if that repays.
class HeadMatrix {
 public:
  void multiply(const Product& product) {
    if (suits_unpacked(product)) return cpu::multiply(product);
    if (std::exchange(packed_from_, product.b) != product.b)
      panels_.emplace(Filters{product.n, product.k, product.transposed_b}, Step::kReal, product.b);
    panels_->multiply(product.a, product.m, nullptr, product.result);
  }

 private:
  const float* packed_from_ = nullptr;
  std::optional<Panels> panels_;
};

// A block of queries at a time, whose scores stay in the cache.
void attend(const Instruction& attention, Frame& frame) {
  constexpr int64_t kBlockScores = 64 << 10;
  constexpr int64_t kLeastQueries = 48;
  const Tensor q = frame.tensor(attention.inputs[0]);
  const Tensor k = frame.tensor(attention.inputs[1]);
  const Tensor v = frame.tensor(attention.inputs[2]);
  const Tensor result = frame.allocate(attention.result());
  frame.set(attention.result(), result);
  const int64_t queries = q.extent(q.rank() - 2);
  const int64_t keys = k.extent(k.rank() - 2);
  if (keys == 0) std::fill_n(result.data<float>(), result.count(), 0);
  if (keys == 0 || result.count() == 0) return;
  const int64_t depth = q.extents().back();
  const int64_t width = v.extents().back();
  const int64_t blocks = std::max<int64_t>(queries / std::max(kBlockScores / keys, kLeastQueries), 1);
  const int64_t most_rows = (queries + blocks - 1) / blocks;
  const Fold find_largest = fold_kernel(Reduction::kMax, DType::kF32);
  const op::Attention::Zeroed zeroed = attention.as<op::Attention>()->zeroed;
  parallel_for(q.count() / depth / queries * blocks, most_rows * keys * 4, [&](int64_t begin, int64_t end) {
    const Tensor block(DType::kF32, {most_rows, keys});
    Slab products{block.data()};
    Frame own = frame.inner();
    own.hold(attention.modules[0].parameters[0], &products);
    const std::unique_ptr<Reader> scores = make_reader(attention.modules[0].outputs[0], own);
    std::vector<float> factors(most_rows);
    HeadMatrix by_keys;
    HeadMatrix by_values;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t head = item / blocks;
      const int64_t first = (head * queries) + (queries * (item % blocks) / blocks);
      const int64_t rows = (head * queries) + (queries * ((item % blocks) + 1) / blocks) - first;
      auto* weights = block.data<float>();
      by_keys.multiply({q.data<float>() + (first * depth), k.data<float>() + (head * keys * depth), true,
                        weights, rows, keys, depth});
      products.first = first * keys;
      scores->read_range(first * keys, (first + rows) * keys, block.data(), sizeof(float));
      std::ranges::fill(factors, -HUGE_VALF);
      find_largest(factors.data(), weights, {rows, keys, 1});
      for (int64_t row = 0; row < rows; ++row)
        factors[row] = weigh(weights + (row * keys), keys, zeroed, factors[row]);
      by_values.multiply({weights, v.data<float>() + (head * keys * width), false,
                          result.data<float>() + (first * width), rows, width, keys});
      for (int64_t row = 0; row < rows; ++row)
        product_kernels().scale(result.data<float>() + ((first + row) * width), width, factors[row]);
    }
  });
}

}  // namespace

std::optional<Operation> attention_operation(const Instruction& instruction) {
  if (instruction.as<op::Attention>() == nullptr || instruction.inputs[0].dtype() != DType::kF32)
    return std::nullopt;
  for (const auto& inner : instruction.modules[0].instructions) {
    const bool is_given = inner->as<op::Parameter>() != nullptr || inner->as<op::Constant>() != nullptr;
    if (!is_given && (!is_fusable(*inner) || inner->as<op::Gather>() != nullptr)) return std::nullopt;
  }
  return operation_of(instruction, attend, true);
}

void dissolve_attentions(Module& module) {
  Builder builder(module, Builder::OnImpossible::kCheckAtRunTime);
  const size_t count = module.instructions.size();
  for (size_t i = 0; i < count; ++i) {
    Instruction& instruction = *module.instructions[i];
    if (instruction.as<op::Attention>() == nullptr || attention_operation(instruction)) {
      std::ranges::for_each(instruction.modules, dissolve_attentions);
      continue;
    }
    // It becomes a reshape of its replacement, and so keeps its users.
    builder.origins = instruction.origins;
    instruction.inputs = {op::dissolve_attention(builder, instruction, instruction.inputs)};
    instruction.op = op::Reshape{instruction.types[0].shape};
    instruction.modules.clear();
  }
  if (module.instructions.size() > count) reorder(module);
}

}  // namespace dg::cpu
