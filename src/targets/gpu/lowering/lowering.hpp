#pragma once

#include "runtime/backend.hpp"
#include "targets/gpu/codegen/element_writer.hpp"
#include "targets/gpu/solvers/choices.hpp"

namespace dg::gpu {

StagePlan lower_stage(const Stage& stage, const Architecture& architecture, const SolverChoices& solvers);

// The rows of a combining scatter in rising order, and for each the number of its update.
struct SortedRows {
  BufferId rows;
  BufferId updates;
};

// What other scatters must have in common with the one that sorted them.
struct SharedSort {
  BufferId source;
  Dim size;
  Dim condition;
  SortedRows sorted;
};

// What the lowering of one fusion works with.
struct Lowering {
  const Module& region() const { return fusion.modules[0]; }
  // The buffer of one of its results: the output that it is, or else a new one.
  BufferId add_result(size_t index = 0);

  PlanBuilder& plan;
  Bindings& bindings;
  const Instruction& fusion;
  const std::unordered_map<Value, BufferId>& destinations;
  std::vector<SharedSort>& sorts;
};

// A kernel of the fusion. If it calls an algorithm from a header, that takes lambdas for the region's
// elements.
class FusionKernel {
 public:
  FusionKernel(Lowering& lowering, const std::string& name, int threads, const std::string& header = "");

  void launch(const Dim& blocks, const Dim& rows = 1, int shared_bytes = 0) {
    std::move(kernel).launch({blocks, rows, 1}, shared_bytes);
  }

  KernelWriter kernel;
  ElementWriter code;
};

// The least power of two that is at least `count`, kept within [low, high].
int power_of_two(int64_t count, int low, int high);

// Over host symbols: the most that rows are cut into by kernels/parts.hpp, all together.
Dim most_parts(const PlanBuilder& plan, const Dim& rows, const Dim& length, int tile, int most);

// The shape with size 1 on these axes.
Shape without_axes(Shape shape, const Extents& axes);
// The coordinates of `position` along these axes, in the row numbered `row` among the others.
Index index_in_row(CodeScope& code, const Shape& shape, const Extents& axes, const Dim& row,
                   const Dim& position);
Index index_in_row(CodeScope& code, const Shape& shape, int64_t axis, const Code& row, const Code& position);

// Writes the code for each of `count` sections, over which the grid's second dimension runs.
void for_own_section(CodeScope& code, size_t count, const std::function<void(size_t)>& write);

struct Compaction {
  Value mask;
  BufferId positions;  // at which it is true
  Dim count;           // the symbol that it defines
};

void list_true(Lowering& lowering, const std::vector<Compaction>& compactions);

void lower_loops(Lowering& lowering);
void lower_rows(Lowering& lowering);
// These take the hero of an input fusion, and also lower any siblings.
void lower_cumulate(Lowering& lowering, const Instruction& instruction);
void lower_scatter(Lowering& lowering, const Instruction& instruction);
void lower_nonzero(Lowering& lowering, const Instruction& instruction);
void lower_topk(Lowering& lowering, const Instruction& instruction);
void lower_select_topk(Lowering& lowering, const Instruction& instruction);
void lower_nms(Lowering& lowering, const Instruction& instruction);

}  // namespace dg::gpu
