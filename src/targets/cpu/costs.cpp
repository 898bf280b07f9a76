#include "targets/cpu/costs.hpp"

#include "ir/ops/indexing.hpp"
#include "ir/ops/sources.hpp"
#include "targets/cpu/reader.hpp"

namespace dg::cpu {
namespace {

class CpuCosts final : public FusionCosts {
 public:
  bool inlines(const Instruction& instruction) const override {
    return is_fusable(instruction) || instruction.as<op::Constant>() != nullptr;
  }

  bool streams(const Instruction& instruction, size_t position) const override {
    if (is_fusable(instruction)) return instruction.as<op::Gather>() == nullptr || position == 0;
    const std::optional<Operation> operation = own_operation(instruction);
    return operation && operation->streams;
  }

  RowFit fit_of(const Instruction& /*reduction*/) const override { return RowFit::kInput; }
  bool takes_epilogue(const Instruction& contraction) const override {
    return has_own_contraction(contraction);
  }
  bool reads_in_place(const Instruction&, size_t, const Layout&) const override { return false; }
  bool writes_in_place(const Instruction&, const Layout&) const override { return false; }
};

}  // namespace

const FusionCosts& fusion_costs() {
  static const CpuCosts costs;
  return costs;
}

std::optional<Operation> own_operation(const Instruction& instruction) {
  for (const auto make : {pooling_operation, reduction_operation, selection_operation}) {
    if (std::optional<Operation> operation = make(instruction)) return operation;
  }
  return std::nullopt;
}

}  // namespace dg::cpu
