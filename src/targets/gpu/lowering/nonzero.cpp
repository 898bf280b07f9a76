#include "ir/ops/fusion.hpp"
#include "targets/gpu/kernels/tiles.hpp"
#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {
namespace {

class CompactionLowering {
 public:
  CompactionLowering(Lowering& lowering, const std::vector<Compaction>& compactions)
      : lowering_(lowering), compactions_(compactions) {
    constexpr int64_t kLongestForOneBlock = 1 << 14;
    for (const Compaction& one : compactions) longest_ = max(longest_, lowering.plan.bound(one.mask.count()));
    longest_.interval().max <= kLongestForOneBlock ? in_one_block() : in_parts();
  }

 private:
  // The value that `of` gives for the block's own compaction.
  Code own(ElementWriter& code, const Term& type, const std::function<Code(const Compaction&)>& of) const {
    if (compactions_.size() == 1) return of(compactions_[0]);
    Code variable = code.variable(type);
    for_own_section(code, compactions_.size(),
                    [&](size_t i) { code.kernel().assign(variable, of(compactions_[i])); });
    return variable;
  }

  Code length(ElementWriter& code) const {
    return own(code, "i64", [&](const Compaction& one) { return code.kernel().size(one.mask.count()); });
  }

  Code mask(ElementWriter& code) const {
    return code.lambda("mask", {"i64"}, "bool", [&](const Names& at) {
      for_own_section(code, compactions_.size(), [&](size_t i) {
        const Value mask = compactions_[i].mask;
        code.kernel().run("return " + code.element_at(mask, {code.index(at[0], mask.count())}));
      });
      return "false";
    });
  }

  Terms with_results(ElementWriter& code, Terms arguments) const {
    KernelWriter& kernel = code.kernel();
    arguments.emplace_back(
        own(code, "Span<i64>", [&](const Compaction& one) { return kernel.write(one.positions); }));
    arguments.emplace_back(
        "*" + own(code, "i64*", [&](const Compaction& one) { return "&" + kernel.define(one.count); }));
    return arguments;
  }

  void in_one_block() const {
    constexpr int kThreads = 512;
    FusionKernel list(lowering_, "nonzero", kThreads, "kernels/nonzero.hpp");
    list.kernel.run(
        call("list_true", {kThreads}, with_results(list.code, {length(list.code), mask(list.code)})));
    list.launch(1, std::ssize(compactions_));
  }

  void in_parts() const {
    constexpr dgk::Tiles kTiles = dgk::mask_tiles();
    PlanBuilder& plan = lowering_.plan;
    const int64_t sections = std::ssize(compactions_);
    const Dim parts = most_parts(plan, 1, longest_, kTiles.size(), kTiles.most_parts);
    const BufferId bits = plan.add_scratch(DType::kU64, sections * ceil_div(longest_, 64));
    const BufferId counts = plan.add_scratch(DType::kI64, sections * parts);
    const auto share = [&](const Code& span) { return call("own_section", {sections}, {span}); };
    const auto run = [&](FusionKernel& written, const char* step, const Terms& arguments) {
      written.kernel.run(call(call("LongMask", {length(written.code)}) + step, arguments));
      written.launch(parts, sections);
    };
    FusionKernel mark(lowering_, "nonzero_count", kTiles.threads, "kernels/nonzero.hpp");
    mark.kernel.defer_faults();
    run(mark, ".mark", {mask(mark.code), share(mark.kernel.write(bits)), share(mark.kernel.write(counts))});
    FusionKernel list(lowering_, "nonzero", kTiles.threads, "kernels/nonzero.hpp");
    run(list, ".list",
        with_results(list.code, {share(list.kernel.read(bits)), share(list.kernel.read(counts))}));
  }

  Lowering& lowering_;
  const std::vector<Compaction>& compactions_;
  Dim longest_;
};

}  // namespace

void list_true(Lowering& lowering, const std::vector<Compaction>& compactions) {
  const CompactionLowering compaction(lowering, compactions);
}

void lower_nonzero(Lowering& lowering, const Instruction& /*instruction*/) {
  std::vector<Compaction> compactions;
  for (const Instruction* nonzero : op::siblings_of(lowering.region()))
    compactions.push_back({nonzero->inputs[0], lowering.add_result(compactions.size()), nonzero->symbols[0]});
  list_true(lowering, compactions);
}

}  // namespace dg::gpu
