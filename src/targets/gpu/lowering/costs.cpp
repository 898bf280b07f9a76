#include "targets/gpu/lowering/costs.hpp"

#include "ir/ops/attention.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/lowering/row_tiling.hpp"
#include "targets/gpu/solvers/problem.hpp"

namespace dg::gpu {
namespace {

// Whether its rows can be moved in vectors as wide as a dense tensor's.
bool keeps_vectors(const std::optional<Matrices>& matrices, Value value) {
  const int64_t dense = vector_width(value.shape().back(), 16 / static_cast<int64_t>(size_of(value.dtype())));
  return matrices && matrices->alignment(dense) == dense;
}

}  // namespace

GpuCosts::GpuCosts(const Architecture& architecture) : wave_size_(architecture.wave_size) {
  launch_elements = 1 << 16;
  lanes = 8;
  arithmetic_is_free = true;
  needs_own_copies = true;
}

bool GpuCosts::inlines(const Instruction& instruction) const {
  constexpr int64_t kLongestSerialReduction = 16;
  const Form form = instruction.op.form();
  return form == Form::kReduction ? Rows(instruction).length.interval().max <= kLongestSerialReduction
                                  : form < Form::kReduction;
}

// Where passes would each be worth cutting, it takes five launches to spare one block the whole row.
FusionCosts::RowFit GpuCosts::fit_of(const Instruction& reduction) const {
  const Rows rows(reduction);
  return RowTiling(rows, {}, wave_size_).is_worth_cutting(rows, 2) ? RowFit::kOnePass : RowFit::kAnyPasses;
}

bool GpuCosts::takes_epilogue(const Instruction& contraction) const {
  return sums_of(contraction.op) != nullptr;
}

bool GpuCosts::reads_in_place(const Instruction& contraction, size_t position, const Layout& layout) const {
  const Value operand = contraction.inputs[position];
  const bool is_attention = contraction.as<op::Attention>() != nullptr;
  if (position == 0 || is_attention) return keeps_vectors(layout.matrices(batch_axes(contraction)), operand);
  // Weights that lie otherwise are copied by the solver, into the form that it wants.
  return position == 1 && contraction.as<op::MatMul>() != nullptr &&
         view_of(operand).source.as<op::Constant>() == nullptr;
}

bool GpuCosts::writes_in_place(const Instruction& contraction, const Layout& layout) const {
  return keeps_vectors(layout.matrices(batch_axes(contraction)), contraction.result());
}

bool GpuCosts::reads_packed(const Instruction& contraction) const {
  return contraction.as<op::MatMul>() != nullptr && contraction.as<op::MatMul>()->transposed_b;
}

// An output may be in the host's memory, so only kernels that write each element once and in order qualify.
bool GpuCosts::writes_outputs(const Instruction& hero) const {
  return hero.as<op::Cumulate>() != nullptr || hero.as<op::NonZero>() != nullptr;
}

// An NMS of several lists already has a block for each.
bool GpuCosts::takes_siblings(const Instruction& hero) const {
  if (hero.as<op::Nms>() == nullptr) return hero.as<op::NonZero>() != nullptr;
  return hero.inputs[1].dim(0) == 1 && hero.inputs[1].dim(1) == 1;
}

}  // namespace dg::gpu
