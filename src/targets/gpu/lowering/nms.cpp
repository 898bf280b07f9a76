#include "ir/ops/fusion.hpp"
#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// One block for each list: for each class of each image, or for each sibling.
namespace dg::gpu {
namespace {

struct Suppression {
  Value boxes() const { return instruction->inputs[0]; }
  Value scores() const { return instruction->inputs[1]; }
  Dim length() const { return scores().dim(2); }

  const Instruction* instruction;
  Dim room;  // for the kept boxes of one list
  BufferId rows;
  // The order of all candidates, and whether it is found first.
  Dim is_sorted;
  BufferId order = 0;
};

class NmsLowering {
 public:
  explicit NmsLowering(Lowering& lowering) : lowering_(lowering), plan_(lowering.plan) {
    constexpr int64_t kMostBlocks = 1024;
    for (const Instruction* instruction : op::siblings_of(lowering.region())) add(*instruction);
    const Shape& scores = all_[0].scores().shape();
    lists_ = scores[0] * scores[1];
    blocks_ = clamp(plan_.bound(lists_), 1, kMostBlocks);
    // One list writes the result itself; several are packed by a second launch.
    if (lists_ != 1) {
      kept_ = plan_.add_scratch(DType::kI64, plan_.bound(lists_) * most_room_);
      counts_ = plan_.add_scratch(DType::kI64, plan_.bound(lists_));
    }
    suppress();
    if (lists_ != 1) pack(all_[0]);
  }

 private:
  void add(const Instruction& instruction) {
    const op::Nms& nms = *instruction.as<op::Nms>();
    const Dim length = instruction.inputs[1].dim(2);
    Suppression& one = all_.emplace_back(Suppression{
        &instruction, clamp(min(nms.per_class, nms.limit), 0, length), lowering_.add_result(all_.size())});
    longest_ = max(longest_, plan_.bound(length));
    most_room_ = max(most_room_, plan_.bound(one.room));
    sort_if_long(one);
  }

  // A block finds each 1,024 candidates by passes over all. That suits it only if it stops early, and if
  // a sort would not be as quick as its first passes.
  void sort_if_long(Suppression& one) {
    constexpr int64_t kLong = 1 << 15, kManyKept = 4096, kVeryLong = 1 << 17, kFewLists = 8;
    if (lowering_.region().outputs.size() > 1) return;
    const Value scores = one.scores();
    const Dim has_few_lists = less_equal(plan_.bound(scores.dim(0) * scores.dim(1)), kFewLists);
    const Dim longest_unsorted =
        select(less(kManyKept, plan_.bound(one.room)), kLong, select(has_few_lists, kVeryLong, UINT32_MAX));
    one.is_sorted = both(less(longest_unsorted, plan_.bound(one.length())),
                         both(less(longest_unsorted, one.length()), less_equal(one.length(), UINT32_MAX)));
    plan_.when(one.is_sorted, [&] {
      one.order = plan_.add_arena({DType::kU32, scores.shape()});
      sort_rows(lowering_,
                {.keys = scores.type(),
                 .axis = 2,
                 .k = one.length(),
                 .largest = true,
                 .key = [&](ElementWriter& code, const Index& at) { return code.element(scores, at); },
                 .best = plan_.add_arena(scores.type()),
                 .order = one.order});
    });
  }

  void for_own(ElementWriter& code, const std::function<void(const Suppression&)>& write) const {
    for_own_section(code, all_.size(), [&](size_t i) { write(all_[i]); });
  }

  static Shape image_and_class(ElementWriter& code, const Suppression& one) {
    const Shape lists = axes_of(one.scores().shape(), 0, 2);
    return code.index_of(lists, code.index("list", element_count(lists))).coordinates;
  }

  Code write_source(ElementWriter& code, const Ranker& ranker) const {
    return code.lambda("source", {"i64"}, ranker.type, [&](const Names& at) {
      for_own(code, [&](const Suppression& one) {
        const Values& inputs = one.instruction->inputs;
        const Code score = code.element_at(
            one.scores(), joined(image_and_class(code, one), {code.index(at[0], one.length())}));
        if (inputs.size() == 4)
          code.when(cat("!(", score, " > ", code.element(inputs[3], {}), ')'),
                    [&] { code.kernel().run("return 0"); });
        code.kernel().run("return " + ranker.rank(score, at[0]));
      });
      return "0";
    });
  }

  Code write_box_at(ElementWriter& code) const {
    return code.lambda("box_at", {"i64"}, "Box", [&](const Names& at) {
      for_own(code, [&](const Suppression& one) {
        const Dim image = image_and_class(code, one)[0];
        const Dim position = code.index(at[0], one.length());
        Lanes corners;
        for (int64_t i = 0; i < 4; ++i)
          corners.push_back(index_at(one.boxes().shape(), {image, position, i}));
        const bool centered = one.instruction->as<op::Nms>()->centered;
        code.kernel().run("return " + call(centered ? "Box::of_center" : "Box::of_corners",
                                           terms(code.elements(one.boxes(), corners))));
      });
      return "{}";
    });
  }

  Code write_keep(ElementWriter& code) const {
    KernelWriter& kernel = code.kernel();
    return code.procedure("keep", {"i64", "i64"}, [&](const Names& given) {
      const Code &place = given[0], &position = given[1];
      for_own(code, [&](const Suppression& one) {
        lists_ == 1 ? kernel.run(call("write_selection", {kernel.write(one.rows), place, 0, 0, position}))
                    : kernel.assign(
                          subscript(kernel.write(kept_), cat("list * ", kernel.size(one.room), " + ", place)),
                          position);
      });
    });
  }

  void suppress() const {
    const int64_t sections = std::ssize(all_);
    const Ranker ranker(plan_, DType::kF32, longest_, most_room_, true);
    const BufferId boxes = plan_.add_scratch(DType::kF32, sections * blocks_ * most_room_ * 4);
    constexpr int64_t kMostScanned = 1024;
    const bool has_grid = most_room_.interval().max > kMostScanned;
    const BufferId grids = has_grid ? plan_.add_scratch(DType::kI32, sections * blocks_ * most_room_ * 2) : 0;
    FusionKernel written(lowering_, "nms", ranker.threads, "kernels/nms.hpp");
    KernelWriter& kernel = written.kernel;
    ElementWriter& code = written.code;
    const Code own_boxes = call("own_section", {sections}, {call("view_as", {"Box"}, {kernel.write(boxes)})});
    code.open(cat("for (i64 list = block_id(); list < ", kernel.size(lists_), "; list += block_count())"));
    const Code list = code.variable("BoxList");
    for_own(code, [&](const Suppression& one) {
      const Code length = kernel.size(one.length()), room = kernel.size(one.room);
      kernel.assign(list, aggregate("", {length, code.element(one.instruction->inputs[2], {}),
                                         call(own_boxes + ".sub", {"i64(block_id()) * " + room, room})}));
      if (has_grid) {
        kernel.assign(list + ".grid_words",
                      call(call("own_section", {sections}, {kernel.write(grids)}) + ".sub",
                           {"i64(block_id()) * 2 * " + room, "i64(2) * " + room}));
      }
      if (plan_.bound(one.is_sorted) == 0) return;
      code.when(kernel.size(one.is_sorted), [&] {
        kernel.assign(list + ".order", call(kernel.read(one.order) + ".sub", {"list * " + length, length}));
      });
    });
    const Code count = code.let(
        "i64", call("suppress", {ranker.threads, ranker.capacity, ranker.type, has_grid ? kMostScanned : 0},
                    {list, write_source(code, ranker), write_box_at(code), write_keep(code)}));
    code.when("thread_id() == 0", [&] {
      for_own(code, [&](const Suppression& one) {
        kernel.assign(lists_ == 1 ? kernel.define(one.instruction->symbols[0])
                                  : subscript(kernel.write(counts_), "list"),
                      count);
      });
    });
    code.close();
    written.launch(blocks_, sections);
  }

  void pack(const Suppression& one) const {
    constexpr int kThreads = 256;
    FusionKernel written(lowering_, "nms_pack", kThreads, "kernels/nms.hpp");
    KernelWriter& kernel = written.kernel;
    kernel.run(call(
        "pack_selections", {kThreads},
        {kernel.size(lists_), kernel.size(one.scores().dim(1)), kernel.size(one.room), kernel.read(counts_),
         kernel.read(kept_), kernel.size(max(one.instruction->as<op::Nms>()->limit, 0)),
         kernel.write(one.rows), kernel.define(one.instruction->symbols[0])}));
    written.launch(blocks_);
  }

  Lowering& lowering_;
  PlanBuilder& plan_;
  std::vector<Suppression> all_;
  Dim longest_, most_room_;  // over host symbols
  Dim lists_;                // of each sibling
  Dim blocks_;
  BufferId kept_ = 0, counts_ = 0;
};

}  // namespace

void lower_nms(Lowering& lowering, const Instruction& /*instruction*/) { const NmsLowering nms(lowering); }

}  // namespace dg::gpu
