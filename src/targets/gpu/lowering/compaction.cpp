#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// nonzero and nms: results whose length is counted as they are written.
namespace dg::gpu {
namespace {

constexpr int kPackThreads = 256;

struct NmsInputs {
  Code source;
  Code box_at;
};

NmsInputs write_nms_inputs(ElementWriter& code, const Instruction& instruction, const Ranker& ranker,
                           const Code& number) {
  const Value boxes = instruction.inputs[0];
  const Value scores = instruction.inputs[1];
  const Shape list =
      code.index_of(axes_of(scores.shape(), 0, 2), code.index(number, scores.dim(0) * scores.dim(1)))
          .coordinates;
  const Code source = code.lambda("source", {"i64"}, ranker.type, [&](const Names& at) {
    const Code score = code.element_at(scores, joined(list, {code.index(at[0], scores.dim(2))}));
    if (instruction.inputs.size() == 4)
      code.kernel().line("if (!(", score, " > ", code.element(instruction.inputs[3], {}), ")) return 0;");
    return ranker.rank(score, at[0]);
  });
  const Code box_at = code.lambda("box_at", {"i64"}, "Box", [&](const Names& at) {
    const Dim position = code.index(at[0], scores.dim(2));
    Lanes corners;
    for (int64_t i = 0; i < 4; ++i) corners.push_back(index_at(boxes.shape(), {list[0], position, i}));
    return call(instruction.as<op::Nms>()->centered ? "Box::of_center" : "Box::of_corners",
                terms(code.elements(boxes, corners)));
  });
  return {source, box_at};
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
  const auto write_mask = [&](ElementWriter& code) {
    return code.lambda("mask", {"i64"}, "bool", [&](const Names& at) {
      return code.element_at(mask, {code.index(at[0], mask.count())});
    });
  };

  if (counts_first) {
    FusionKernel count(lowering, "nonzero_count", kThreads, "kernels/nonzero.hpp");
    count.kernel.run(
        call("count_true", {kThreads},
             {count.kernel.size(mask.count()), write_mask(count.code), count.kernel.write(counts)}));
    count.launch(blocks);
  }
  FusionKernel list(lowering, "nonzero", kThreads, "kernels/nonzero.hpp");
  KernelWriter& kernel = list.kernel;
  kernel.run(
      call("list_true", {kThreads},
           {kernel.size(mask.count()), write_mask(list.code), counts_first ? kernel.read(counts) : "{}",
            kernel.write(lowering.add_result()), kernel.define(instruction.symbols[0])}));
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
  const BufferId rows = lowering.add_result();
  const BufferId boxes = plan.add_scratch(DType::kF32, blocks * plan.bound(room) * 4);
  // One list writes the result itself; several are packed by a second launch.
  const bool packs = lists != 1;
  const BufferId kept = packs ? plan.add_scratch(DType::kI64, plan.bound(lists) * plan.bound(room)) : 0;
  const BufferId counts = packs ? plan.add_scratch(DType::kI64, plan.bound(lists)) : 0;

  FusionKernel written(lowering, "nms", ranker.threads, "kernels/nms.hpp");
  KernelWriter& kernel = written.kernel;
  ElementWriter& code = written.code;
  const Code size = kernel.size(room);
  const Code list = "list";
  code.open(cat("for (i64 list = block_id(); list < ", kernel.size(lists), "; list += block_count())"));
  const auto [source, box_at] = write_nms_inputs(code, instruction, ranker, list);
  const Code keep = code.procedure("keep", {"i64", "i64"}, [&](const Names& given) {
    const Code &place = given[0], &position = given[1];
    if (packs)
      return kernel.assign(subscript(kernel.write(kept), cat(list, " * ", size, " + ", place)), position);
    kernel.run(call("write_selection", {kernel.write(rows), place, 0, 0, position}));
  });
  const Code own_boxes =
      call(call("view_as", {"Box"}, {kernel.write(boxes)}) + ".sub", {"i64(block_id()) * " + size, size});
  const Code count = code.let("i64", call("suppress", {ranker.threads, ranker.capacity, ranker.type},
                                          {kernel.size(scores[2]), source, box_at,
                                           code.element(instruction.inputs[2], {}), own_boxes, keep}));
  code.when("thread_id() == 0", [&] {
    kernel.assign(packs ? subscript(kernel.write(counts), list) : kernel.define(instruction.symbols[0]),
                  count);
  });
  code.close();
  written.launch(blocks);
  if (!packs) return;

  FusionKernel pack(lowering, "nms_pack", kPackThreads, "kernels/nms.hpp");
  KernelWriter& packer = pack.kernel;
  packer.run(call(
      "pack_selections", {kPackThreads},
      {packer.size(lists), packer.size(scores[1]), packer.size(room), packer.read(counts), packer.read(kept),
       packer.size(max(nms.limit, 0)), packer.write(rows), packer.define(instruction.symbols[0])}));
  pack.launch(blocks);
}

}  // namespace dg::gpu
