#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// nonzero and nms: results whose length is counted as they are written.
namespace dg::gpu {
namespace {

constexpr int kPackThreads = 256;

void write_nms_inputs(WrittenKernel& written, const Instruction& instruction, const Ranker& ranker) {
  ElementWriter& code = written.code;
  const Value boxes = instruction.inputs[0];
  const Value scores = instruction.inputs[1];
  const Shape list =
      code.index_of(axes_of(scores.shape(), 0, 2), code.index("list", scores.dim(0) * scores.dim(1)))
          .coordinates;

  written.open_lambda("source", "i64 position", ranker.type);
  const std::string score = code.element_at(scores, joined(list, {code.index("position", scores.dim(2))}));
  if (instruction.inputs.size() == 4)
    written.kernel.line("if (!(", score, " > ", code.element(instruction.inputs[3], {}), ")) return 0;");
  written.kernel.line("return ", ranker.rank(score, "position"), ';');
  written.close_lambda();

  written.open_lambda("box_at", "i64 position", "Box");
  const Dim position = code.index("position", scores.dim(2));
  Lanes corners;
  for (int64_t i = 0; i < 4; ++i) corners.push_back(index_at(boxes.shape(), {list[0], position, i}));
  written.kernel.line("return Box::", instruction.as<op::Nms>()->centered ? "of_center(" : "of_corners(",
                      join(code.elements(boxes, corners)), ");");
  written.close_lambda();
}

}  // namespace

void lower_nonzero(Lowering& lowering, const Instruction& instruction) {
  constexpr int kThreads = 512;
  constexpr int64_t kLongestForOneBlock = 1 << 14;
  const Value mask = instruction.inputs[0];
  const Dim most = lowering.plan.bound(mask.count());
  const bool counts_first = most.interval().max > kLongestForOneBlock;
  const Dim blocks = counts_first ? clamp(ceil_div(most, 4 * kThreads), 1, 1024) : 1;
  const BufferId counts = counts_first ? lowering.plan.add_scratch(DType::kI64, blocks) : 0;
  const auto write_mask = [&](WrittenKernel& written) {
    written.open_lambda("mask", "i64 position", "bool");
    written.kernel.line("return ",
                        written.code.element_at(mask, {written.code.index("position", mask.count())}), ';');
    written.close_lambda();
  };

  if (counts_first) {
    WrittenKernel count(lowering, instruction, "nonzero_count", kThreads, "kernels/nonzero.hpp");
    write_mask(count);
    count.kernel.line("count_true<", kThreads, ">(", count.kernel.size(mask.count()), ", mask, ",
                      count.kernel.write(counts), ");");
    count.launch(blocks);
  }
  WrittenKernel list(lowering, instruction, "nonzero", kThreads, "kernels/nonzero.hpp");
  KernelWriter& kernel = list.kernel;
  write_mask(list);
  kernel.line("list_true<", kThreads, ">(", kernel.size(mask.count()), ", mask, ",
              counts_first ? kernel.read(counts) : "{}", ", ",
              kernel.write(lowering.add_result(instruction.result())), ", ",
              kernel.define(instruction.symbols[0]), ");");
  list.launch(blocks);
}

void lower_nms(Lowering& lowering, const Instruction& instruction) {
  constexpr int64_t kMostBlocks = 1024;
  const op::Nms& nms = *instruction.as<op::Nms>();
  PlanBuilder& plan = lowering.plan;
  const Shape& scores = instruction.inputs[1].shape();
  const Dim lists = scores[0] * scores[1];
  const Dim room = clamp(min(nms.per_class, nms.limit), 0, scores[2]);
  const Dim blocks = clamp(plan.bound(lists), 1, kMostBlocks);
  const Ranker ranker(plan, DType::kF32, scores[2], room, true);
  const BufferId rows = lowering.add_result(instruction.result());
  const BufferId boxes = plan.add_scratch(DType::kF32, blocks * plan.bound(room) * 4);
  // One list writes the result itself; several are packed by a second launch.
  const bool packs = lists != 1;
  const BufferId kept = packs ? plan.add_scratch(DType::kI64, plan.bound(lists) * plan.bound(room)) : 0;
  const BufferId counts = packs ? plan.add_scratch(DType::kI64, plan.bound(lists)) : 0;

  WrittenKernel written(lowering, instruction, "nms", ranker.threads, "kernels/nms.hpp");
  KernelWriter& kernel = written.kernel;
  const std::string size = kernel.size(room);
  written.code.open(
      cat("for (i64 list = block_id(); list < ", kernel.size(lists), "; list += block_count())"));
  write_nms_inputs(written, instruction, ranker);
  written.open_lambda("keep", "i64 place, i64 position");
  kernel.line(packs ? cat(kernel.write(kept), "[list * ", size, " + place] = position;")
                    : cat("write_selection(", kernel.write(rows), ", place, 0, 0, position);"));
  written.close_lambda();
  kernel.line("const i64 count = suppress<", ranker.threads, ", ", ranker.capacity, ", ", ranker.type, ">(",
              kernel.size(scores[2]), ", source, box_at, ", written.code.element(instruction.inputs[2], {}),
              ", view_as<Box>(", kernel.write(boxes), ").sub(i64(block_id()) * ", size, ", ", size,
              "), keep);");
  kernel.line("if (thread_id() == 0) ",
              packs ? kernel.write(counts) + "[list]" : kernel.define(instruction.symbols[0]), " = count;");
  written.code.close();
  written.launch(blocks);
  if (!packs) return;

  WrittenKernel pack(lowering, instruction, "nms_pack", kPackThreads, "kernels/nms.hpp");
  KernelWriter& packer = pack.kernel;
  packer.line("pack_selections<", kPackThreads, ">(", packer.size(lists), ", ", packer.size(scores[1]), ", ",
              packer.size(room), ", ", packer.read(counts), ", ", packer.read(kept), ", ",
              packer.size(max(nms.limit, 0)), ", ", packer.write(rows), ", ",
              packer.define(instruction.symbols[0]), ");");
  pack.launch(blocks);
}

}  // namespace dg::gpu
