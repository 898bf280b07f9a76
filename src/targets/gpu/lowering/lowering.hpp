#pragma once

#include "ir/edit.hpp"
#include "runtime/backend.hpp"
#include "targets/gpu/codegen/element_writer.hpp"
#include "targets/gpu/lowering/loops.hpp"
#include "targets/gpu/solvers/choices.hpp"

namespace dg::gpu {

StagePlan lower_stage(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers);

// What the lowering of one instruction works with. The loops behind its inputs are in the plan already.
struct Lowering {
  // Makes the arena buffer of one of its results.
  BufferId add_result(const Value& value) { return stored[value] = plan.add_arena(value.type()); }

  PlanBuilder& plan;
  StoredValues& stored;
  LoopQueue& loops;
  const Users& users;
};

// A kernel that calls a written algorithm, with lambdas for the elements of the instruction's inputs.
class WrittenKernel {
 public:
  WrittenKernel(Lowering& lowering, const Instruction& instruction, const std::string& name, int threads,
                const std::string& header);

  // Opens `const auto name = [=](parameters) -> result {`, for close_lambda to close.
  void open_lambda(const std::string& name, const std::string& parameters,
                   const std::string& result = "void");
  void close_lambda() { code.close("};"); }
  void launch(const Dim& blocks, const Dim& rows = 1) { std::move(kernel).launch({blocks, rows, 1}); }

  KernelWriter kernel;
  ElementWriter code;
};

// The least power of two that is at least `count`, kept within [low, high].
int power_of_two(int64_t count, int low, int high);

// The shape with size 1 on these axes.
Shape without_axes(Shape shape, const Extents& axes);
// The coordinates of `position` along these axes, in the row numbered `row` among the others.
Index index_in_row(CodeScope& code, const Shape& shape, const Extents& axes, const std::string& row,
                   const std::string& position);

void lower_reduce(Lowering& lowering, const Instruction& instruction);
void lower_cumulate(Lowering& lowering, const Instruction& instruction);
void lower_scatter(Lowering& lowering, const Instruction& instruction);
void lower_nonzero(Lowering& lowering, const Instruction& instruction);
void lower_topk(Lowering& lowering, const Instruction& instruction);
void lower_select_topk(Lowering& lowering, const Instruction& instruction);
void lower_nms(Lowering& lowering, const Instruction& instruction);

}  // namespace dg::gpu
