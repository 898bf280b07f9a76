#include <algorithm>

#include "ir/ops/pointwise.hpp"
#include "ir/ops/selection.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// Long segments are sampled and then read once into short lists: see kernels/shortlist.hpp. One block for
// each segment then ranks its list, or the segment itself if that is short.
namespace dg::gpu {
namespace {

constexpr int64_t kLongestDirect = 1 << 14;
constexpr int64_t kSampleGroups = 16;
constexpr int kCollectThreads = 256;
constexpr int64_t kElementsPerCollectBlock = 8192;
constexpr size_t kMostSegmentsPerLaunch = 64;

// All sixteen groups hit one of the wanted with a chance of 3e-7. The list takes 54 times the sparsity on
// average, and has room for candidates that come in clumps.
Dim sparsity_for(const Dim& wanted) { return max(floor_div(wanted, 8), 32); }
constexpr int64_t kListPerSparsity = 2048;

struct Segment {
  Value mask;  // null if every key is a candidate
  Value keys;
  Dim wanted;
  std::optional<Dim> count;  // the symbol that it defines
  BufferId best = 0;
  BufferId positions = 0;

  // If it has a short list.
  std::optional<BufferId> list;
  size_t tally = 0;
  Dim sparsity;
};

class SegmentRanking {
 public:
  SegmentRanking(Lowering& lowering, const Instruction& instruction, std::vector<Segment> segments,
                 bool largest)
      : lowering_(lowering),
        instruction_(instruction),
        segments_(std::move(segments)),
        ranker_(make_ranker(largest)) {
    PlanBuilder& plan = lowering.plan;
    for (Segment& segment : segments_) {
      const Dim length = segment.keys.count();
      if (!is_worth_a_shortlist(plan, length, segment.wanted)) continue;
      segment.sparsity = sparsity_for(plan.bound(min(segment.wanted, length)));
      segment.list = plan.add_scratch(
          DType::kU64, min(plan.bound(length), segment.sparsity * kListPerSparsity) * ranker_.words);
      segment.tally = plan.add_counters(3);
      listed_.push_back(segment);
    }
    if (!listed_.empty()) {
      sample();
      collect();
    }
    rank();
  }

 private:
  Ranker make_ranker(bool largest) const {
    Dim longest = 0;
    Dim most_wanted = 0;
    for (const Segment& segment : segments_) {
      longest = max(longest, lowering_.plan.bound(segment.keys.count()));
      most_wanted = max(most_wanted, lowering_.plan.bound(segment.wanted));
    }
    return {lowering_.plan, segments_[0].keys.dtype(), longest, most_wanted, largest};
  }

  // Of the two sides of an `and`, the first is the cheap one.
  void return_unless(ElementWriter& code, const Value& mask, const Dim& position) const {
    const auto* pointwise = mask.as<op::Pointwise>();
    if (pointwise != nullptr && pointwise->fn == Fn::kAnd && !lowering_.stored.contains(mask)) {
      code.kernel().covers(*mask.instruction);
      for (const Value& side : mask.instruction->inputs)
        return_unless(code, side, side.rank() == 0 ? 0 : position);
    } else {
      code.kernel().line("if (!", code.element(mask, code.index_of(mask.shape(), position)), ") return 0;");
    }
  }

  void return_rank(ElementWriter& code, const Segment& segment, const Dim& position) const {
    if (segment.mask) return_unless(code, segment.mask, position);
    code.kernel().line(
        "return ",
        ranker_.rank(code.element(segment.keys, code.index_of(segment.keys.shape(), position)), "position"),
        ';');
  }

  // The grid's second dimension runs over the segments.
  static void for_own_segment(ElementWriter& code, const std::vector<Segment>& segments,
                              const std::function<void(const Segment&)>& write) {
    for (size_t i = 0; i < segments.size(); ++i) {
      code.open(segments.size() == 1 ? "" : cat("if (block_id(1) == ", i, ')'));
      write(segments[i]);
      code.close();
    }
  }

  void write_source(WrittenKernel& written, const std::vector<Segment>& segments) const {
    written.open_lambda("source", "i64 position", ranker_.type);
    for_own_segment(written.code, segments, [&](const Segment& segment) {
      return_rank(written.code, segment, written.code.index("position", segment.keys.count()));
    });
    written.kernel.line("return 0;");
    written.close_lambda();
  }

  static std::string tally(const KernelWriter& kernel, const Segment& segment) {
    return cat("tally_at", kernel.table(segment.tally));
  }

  void sample() {
    WrittenKernel written(lowering_, instruction_, "select_topk_sample", ranker_.threads,
                          "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    write_source(written, listed_);
    kernel.line("i64 length = 0, sparsity = 1;");
    kernel.line("Tally* tally = nullptr;");
    for_own_segment(written.code, listed_, [&](const Segment& segment) {
      kernel.write(*segment.list);  // orders the launches, since the tally is not a buffer
      kernel.line("length = ", kernel.size(segment.keys.count()),
                  ", sparsity = ", kernel.size(segment.sparsity), ", tally = &", tally(kernel, segment), ';');
    });
    kernel.line("sample_floor<", ranker_.threads, ">(length, sparsity, source, *tally);");
    written.launch(kSampleGroups, std::ssize(listed_));
  }

  // The first tensor that the mask reads in order is streamed, and its element becomes the lambda's
  // parameter.
  std::string write_streamed_source(WrittenKernel& written, const Segment& segment) const {
    ElementWriter& code = written.code;
    const Dim length = segment.keys.count();
    written.open_lambda("source", "i64 position, auto element", ranker_.type);
    const size_t depth = code.depth();
    const Dim position = code.index("position", length);
    std::optional<std::pair<BufferId, Dim>> streamed;
    code.intercept_load = [&](BufferId buffer, const Dim& offset) -> std::optional<std::string> {
      const Dim start = offset - position;
      const bool in_order =
          std::ranges::none_of(start.symbols(), [&](const Dim& symbol) { return code.is_local(symbol); });
      if (!streamed && in_order && code.depth() == depth) streamed = {buffer, start};
      return streamed == std::pair(buffer, start) ? std::optional<std::string>("element") : std::nullopt;
    };
    return_rank(code, segment, position);
    code.intercept_load = nullptr;
    written.close_lambda();
    const std::string count = written.kernel.size(length);
    if (!streamed) return cat("i64(", count, ')');
    return cat(written.kernel.read(streamed->first), ".sub(", count, " > 0 ? ",
               written.kernel.size(streamed->second), " : 0, ", count, ')');
  }

  void collect() {
    WrittenKernel written(lowering_, instruction_, "select_topk_collect", kCollectThreads,
                          "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    Dim first = 0;
    for (const Segment& segment : listed_) {
      const Dim blocks =
          clamp(ceil_div(lowering_.plan.bound(segment.keys.count()), kElementsPerCollectBlock), 1, 4096);
      written.code.open(cat("if (const Share share = {i64(block_id()) - ", kernel.size(first), ", ",
                            kernel.size(blocks), "}; share.block >= 0 && share.block < share.blocks)"));
      const std::string stream = write_streamed_source(written, segment);
      kernel.line("collect<", kCollectThreads, ">(", stream, ", share, source, ", tally(kernel, segment),
                  ", view_as<", ranker_.type, ">(", kernel.write(*segment.list), "));");
      written.code.close();
      first = first + blocks;
    }
    written.launch(first);
  }

  void rank() {
    WrittenKernel written(lowering_, instruction_, "select_topk_rank", ranker_.threads,
                          "kernels/select_topk.hpp");
    KernelWriter& kernel = written.kernel;
    ElementWriter& code = written.code;
    for (const Segment& segment : segments_) {
      if (segment.count) kernel.define(*segment.count);
    }
    write_source(written, segments_);
    written.open_lambda("emit", "i64 place, i64 position");
    for_own_segment(code, segments_, [&](const Segment& segment) {
      const Index at = code.index_of(segment.keys.shape(), code.index("position", segment.keys.count()));
      kernel.line(kernel.write(segment.best), "[place] = ", code.element(segment.keys, at), ';');
      kernel.line(kernel.write(segment.positions), "[place] = position;");
    });
    written.close_lambda();
    kernel.line("Segment<", ranker_.type, "> segment = {};");
    for_own_segment(code, segments_, [&](const Segment& segment) {
      kernel.line("segment = {", kernel.size(segment.keys.count()), ", ", kernel.size(segment.wanted), ", ",
                  segment.count ? "&" + kernel.define(*segment.count) : "nullptr",
                  segment.list ? cat(", &", tally(kernel, segment), ", view_as<const ", ranker_.type, ">(",
                                     kernel.read(*segment.list), ')')
                               : "",
                  "};");
    });
    kernel.line("rank_segment<", ranker_.arguments(), ">(segment, source, emit);");
    written.launch(min(ranker_.chunks, 1024), std::ssize(segments_));
  }

  Lowering& lowering_;
  const Instruction& instruction_;
  std::vector<Segment> segments_;
  std::vector<Segment> listed_;
  Ranker ranker_;
};

}  // namespace

bool is_worth_a_shortlist(const PlanBuilder& plan, const Dim& length, const Dim& wanted) {
  return plan.bound(length).interval().max > kLongestDirect && !provably(less_equal(length, wanted));
}

void rank_long_row(Lowering& lowering, const Instruction& topk) {
  const op::TopK& op = *topk.as<op::TopK>();
  const Segment whole{.keys = topk.inputs[0],
                      .wanted = op.k,
                      .best = lowering.add_result(topk.result(0)),
                      .positions = lowering.add_result(topk.result(1))};
  SegmentRanking(lowering, topk, {whole}, op.largest);
}

void lower_select_topk(Lowering& lowering, const Instruction& instruction) {
  const op::SelectTopK& select = *instruction.as<op::SelectTopK>();
  std::vector<Segment> segments;
  for (size_t i = 0; i < select.limits.size(); ++i) {
    segments.push_back({instruction.inputs[2 * i], instruction.inputs[(2 * i) + 1], select.limits[i],
                        instruction.symbols[i], lowering.add_result(instruction.result(2 * i)),
                        lowering.add_result(instruction.result((2 * i) + 1))});
    if (segments.size() == kMostSegmentsPerLaunch || i + 1 == select.limits.size()) {
      SegmentRanking(lowering, instruction, std::exchange(segments, {}), select.largest);
    }
  }
}

}  // namespace dg::gpu
