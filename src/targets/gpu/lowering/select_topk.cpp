#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/ops/pointwise.hpp"
#include "ir/ops/selection.hpp"
#include "passes/rules/queries.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// Long segments are sampled and then read once into short lists: see kernels/shortlist.hpp. One block for
// each segment then ranks its list, or the segment itself if that is short.
namespace dg::gpu {
namespace {

constexpr int64_t kLongestDirect = 1 << 14;
constexpr int kStreamThreads = 256;
// As in kernels/shortlist.hpp.
constexpr size_t kTallyWords = 18;
constexpr int64_t kSampledNeighbours = 4;
constexpr size_t kMostSegmentsPerLaunch = 40;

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
      segment.tally = plan.add_counters(kTallyWords);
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

  // What must all hold of a candidate. Of the two sides of an `and`, the first is the cheap one.
  Values conditions_of(const Value& mask) const {
    Values all;
    std::unordered_set<Value> seen;
    for (Values open = {mask}; !open.empty();) {
      const Value next = open.back();
      open.pop_back();
      if (!next || !seen.insert(next).second) continue;
      if (rules::is_function(next, Fn::kAnd) && !lowering_.stored.contains(next)) {
        open.insert(open.end(), {next.input(1), next.input(0)});
      } else {
        all.push_back(next);
      }
    }
    return all;
  }

  static std::string element_of(ElementWriter& code, const Value& value, const Dim& position) {
    return code.element(value, value.rank() == 0 ? Index{} : code.index_of(value.shape(), position));
  }

  void return_rank(ElementWriter& code, const Segment& segment) const {
    const Dim position = code.index("position", segment.keys.count());
    if (segment.mask) code.kernel().covers(*segment.mask.instruction);
    for (const Value& condition : conditions_of(segment.mask)) {
      code.kernel().line("if (!", element_of(code, condition, position), ") return 0;");
    }
    code.kernel().line("return ", ranker_.rank(element_of(code, segment.keys, position), "position"), ';');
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
    for_own_segment(written.code, segments,
                    [&](const Segment& segment) { return_rank(written.code, segment); });
    written.kernel.line("return 0;");
    written.close_lambda();
  }

  static std::string tally(const KernelWriter& kernel, const Segment& segment) {
    return cat("tally_at", kernel.table(segment.tally));
  }

  void sample() {
    WrittenKernel written(lowering_, instruction_, "select_topk_sample", kStreamThreads,
                          "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    write_source(written, listed_);
    kernel.line("i64 length = 0, sparsity = 1;");
    kernel.line("Tally* tally = nullptr;");
    Dim blocks = 1;
    for_own_segment(written.code, listed_, [&](const Segment& segment) {
      kernel.write(*segment.list);  // orders the launches, since the tally is not a buffer
      blocks = max(blocks, ceil_div(lowering_.plan.bound(segment.keys.count()),
                                    segment.sparsity * kSampledNeighbours * kStreamThreads));
      kernel.line("length = ", kernel.size(segment.keys.count()),
                  ", sparsity = ", kernel.size(segment.sparsity), ", tally = &", tally(kernel, segment), ';');
    });
    kernel.line("take_sample<", kStreamThreads, ">(length, sparsity, source, *tally);");
    written.launch(min(blocks, 1024), std::ssize(listed_));
  }

  // The first tensor that the screen reads in order is streamed, and its element becomes the lambda's
  // parameter. Returns that stream.
  std::string write_screen(WrittenKernel& written, const Segment& segment) const {
    ElementWriter& code = written.code;
    const Dim length = segment.keys.count();
    written.open_lambda("screen", "i64 position, auto element", "bool");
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
    written.kernel.line(
        "return ", segment.mask ? element_of(code, conditions_of(segment.mask)[0], position) : "true", ';');
    code.intercept_load = nullptr;
    written.close_lambda();
    const std::string count = written.kernel.size(length);
    if (!streamed) return cat("i64(", count, ')');
    return cat(written.kernel.read(streamed->first), ".sub(", count, " > 0 ? ",
               written.kernel.size(streamed->second), " : 0, ", count, ')');
  }

  void collect() {
    WrittenKernel written(lowering_, instruction_, "select_topk_collect", kStreamThreads,
                          "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    Dim first = 0;
    for (const Segment& segment : listed_) {
      // Many elements for each thread, once there are blocks enough to fill a GPU.
      const Dim length = lowering_.plan.bound(segment.keys.count());
      const Dim blocks =
          clamp(max(ceil_div(length, 32 * kStreamThreads), min(ceil_div(length, 2 * kStreamThreads), 256)), 1,
                8192);
      written.code.open(cat("if (const Share share = {i64(block_id()) - ", kernel.size(first), ", ",
                            kernel.size(blocks), "}; share.block >= 0 && share.block < share.blocks)"));
      const std::string stream = write_screen(written, segment);
      write_source(written, {segment});
      kernel.line("collect<", kStreamThreads, ">(", stream, ", share, screen, source, ",
                  tally(kernel, segment), ", view_as<", ranker_.type, ">(", kernel.write(*segment.list),
                  "));");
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
