#include "targets/cpu/costs.hpp"

#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/codes.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {
namespace {

// Scattered elements are slow to compute one by one, so a gather that takes many has them all computed first.
bool wants_stored_data(const Instruction& gather) {
  constexpr int64_t kShortRow = 8;
  const Value data = gather.inputs[0];
  const Shape row = axes_of(data.shape(), gather.as<op::Gather>()->axis + 1, data.rank());
  const auto* transpose = op::without_reshapes(data).as<op::Transpose>();
  const bool is_scattered = typical(element_count(row)) < kShortRow ||
                            (transpose != nullptr && !transpose->permutation.empty() &&
                             transpose->permutation.back() + 1 != std::ssize(transpose->permutation));
  return is_scattered && typical(gather.result().count()) >= typical(data.count()) / 4;
}

class CpuCosts final : public FusionCosts {
 public:
  bool inlines(const Instruction& instruction) const override {
    // A division that may fail is a step of its own, so that faults come in the model's order.
    if (instruction.as<op::Pointwise>() != nullptr && can_fault(instruction)) return false;
    return is_fusable(instruction) || instruction.as<op::Constant>() != nullptr ||
           is_constant_codes(instruction.result());
  }

  bool streams(const Instruction& instruction, size_t position) const override {
    if (instruction.as<op::Gather>() != nullptr) return position == 0 && !wants_stored_data(instruction);
    if (is_fusable(instruction)) return true;
    const std::optional<Operation> operation = own_operation(instruction);
    return operation && operation->streams && position >= operation->stored_inputs;
  }

  RowFit fit_of(const Instruction& reduction) const override {
    return suits_row_fusion(reduction) ? RowFit::kAnyPasses : RowFit::kInput;
  }
  bool takes_epilogue(const Instruction& contraction) const override {
    return has_own_contraction(contraction);
  }
  bool reads_packed(const Instruction& contraction) const override { return reads_codes(contraction); }
  bool reads_in_place(const Instruction&, size_t, const Layout&) const override { return false; }
  bool writes_in_place(const Instruction&, const Layout&) const override { return false; }
};

}  // namespace

const FusionCosts& fusion_costs() {
  static const CpuCosts costs;
  return costs;
}

std::optional<Operation> own_operation(const Instruction& instruction) {
  for (const auto make : {attention_operation, indexing_operation, nms_operation, pooling_operation,
                          reduction_operation, scan_operation, selection_operation}) {
    if (std::optional<Operation> operation = make(instruction)) return operation;
  }
  return std::nullopt;
}

}  // namespace dg::cpu
