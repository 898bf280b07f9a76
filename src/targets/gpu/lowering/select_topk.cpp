#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ir/ops/pointwise.hpp"
#include "ir/ops/selection.hpp"
#include "targets/gpu/kernels/tally.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// Long segments are sampled and then read once into short lists: see kernels/shortlist.hpp. One block for
// each segment then ranks its list, or the segment itself if that is short.
namespace dg::gpu {
namespace {

constexpr int64_t kLongestDirect = 1 << 14;
constexpr int kStreamThreads = 256;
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
  SegmentRanking(Lowering& lowering, std::vector<Segment> segments, bool largest)
      : lowering_(lowering), segments_(std::move(segments)), ranker_(make_ranker(largest)) {
    PlanBuilder& plan = lowering.plan;
    for (Segment& segment : segments_) {
      const Dim length = segment.keys.count();
      if (!is_worth_a_shortlist(plan, length, segment.wanted)) continue;
      segment.sparsity = sparsity_for(plan.bound(min(segment.wanted, length)));
      segment.list = plan.add_scratch(
          DType::kU64, min(plan.bound(length), segment.sparsity * kListPerSparsity) * ranker_.words);
      segment.tally = plan.add_counters(sizeof(dgk::Tally) / sizeof(int64_t));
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
      if (const auto* pointwise = next.as<op::Pointwise>();
          pointwise != nullptr && pointwise->fn == Fn::kAnd) {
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

  void return_rank(ElementWriter& code, const Segment& segment, const Code& at) const {
    const Dim position = code.index(at, segment.keys.count());
    for (const Value& condition : conditions_of(segment.mask))
      code.kernel().line("if (!", element_of(code, condition, position), ") return 0;");
    code.kernel().line("return ", ranker_.rank(element_of(code, segment.keys, position), at), ';');
  }

  static void for_own_segment(ElementWriter& code, const std::vector<Segment>& segments,
                              const std::function<void(const Segment&)>& write) {
    for_own_section(code, segments.size(), [&](size_t i) { write(segments[i]); });
  }

  Code write_source(ElementWriter& code, const std::vector<Segment>& segments) const {
    return code.lambda("source", {"i64"}, ranker_.type, [&](const Names& at) {
      for_own_segment(code, segments, [&](const Segment& segment) { return_rank(code, segment, at[0]); });
      return "0";
    });
  }

  static Code tally(KernelWriter& kernel, const Segment& segment) {
    return call("tally_at", {kernel.table(segment.tally)});
  }

  void sample() {
    FusionKernel written(lowering_, "select_topk_sample", kStreamThreads, "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    const Code source = write_source(written.code, listed_);
    const Code own = written.code.variable("Sampled");
    Dim blocks = 1;
    for_own_segment(written.code, listed_, [&](const Segment& segment) {
      kernel.write(*segment.list);  // orders the launches, since the tally is not a buffer
      blocks = max(blocks, ceil_div(lowering_.plan.bound(segment.keys.count()),
                                    segment.sparsity * dgk::kSampledNeighbours * kStreamThreads));
      kernel.assign(own, aggregate("", {kernel.size(segment.keys.count()), kernel.size(segment.sparsity),
                                        tally(kernel, segment)}));
    });
    kernel.run(call("take_sample", {kStreamThreads}, {own, source}));
    written.launch(min(blocks, 1024), std::ssize(listed_));
  }

  struct Screen {
    Code test;
    Code stream;
  };

  // The first tensor that the screen reads in order is streamed, and its element becomes the lambda's
  // parameter.
  Screen write_screen(ElementWriter& code, const Segment& segment) const {
    const Dim length = segment.keys.count();
    std::optional<std::pair<BufferId, Dim>> streamed;
    const Code test = code.lambda("screen", {"i64", "auto"}, "bool", [&](const Names& given) {
      const size_t depth = code.depth();
      const Dim position = code.index(given[0], length);
      code.intercept_load = [&](BufferId buffer, const Dim& offset) -> std::optional<Code> {
        const Dim start = offset - position;
        const bool in_order =
            std::ranges::none_of(start.symbols(), [&](const Dim& symbol) { return code.is_local(symbol); });
        if (!streamed && in_order && code.depth() == depth) streamed = {buffer, start};
        return streamed == std::pair(buffer, start) ? std::optional(given[1]) : std::nullopt;
      };
      Code passes = segment.mask ? element_of(code, conditions_of(segment.mask)[0], position) : "true";
      code.intercept_load = nullptr;
      return passes;
    });
    KernelWriter& kernel = code.kernel();
    const Code count = kernel.size(length);
    if (!streamed) return {test, call("i64", {count})};
    return {test, call(kernel.read(streamed->first) + ".sub",
                       {kernel.size(select(less(0, length), streamed->second, 0)), count})};
  }

  void collect() {
    FusionKernel written(lowering_, "select_topk_collect", kStreamThreads, "kernels/shortlist.hpp");
    KernelWriter& kernel = written.kernel;
    ElementWriter& code = written.code;
    Dim first = 0;
    for (const Segment& segment : listed_) {
      // Many elements for each thread, once there are blocks enough to fill a GPU.
      const Dim length = lowering_.plan.bound(segment.keys.count());
      const Dim blocks =
          clamp(max(ceil_div(length, 32 * kStreamThreads), min(ceil_div(length, 2 * kStreamThreads), 256)), 1,
                8192);
      const Code share = code.let("Share", call("Share::of", {kernel.size(first), kernel.size(blocks)}));
      code.when(share + ".has_block()", [&] {
        const Screen screen = write_screen(code, segment);
        kernel.run(call(
            "collect", {kStreamThreads},
            {screen.stream, share, screen.test, write_source(code, {segment}), "*" + tally(kernel, segment),
             call("view_as", {ranker_.type}, {kernel.write(*segment.list)})}));
      });
      first = first + blocks;
    }
    written.launch(first);
  }

  void rank() {
    FusionKernel written(lowering_, "select_topk_rank", ranker_.threads, "kernels/select_topk.hpp");
    KernelWriter& kernel = written.kernel;
    ElementWriter& code = written.code;
    for (const Segment& segment : segments_) {
      if (segment.count) kernel.define(*segment.count);
    }
    const Code source = write_source(code, segments_);
    const Code emit = code.procedure("emit", {"i64", "i64"}, [&](const Names& given) {
      const Code &place = given[0], &position = given[1];
      for_own_segment(code, segments_, [&](const Segment& segment) {
        const Index at = code.index_of(segment.keys.shape(), code.index(position, segment.keys.count()));
        kernel.assign(subscript(kernel.write(segment.best), place), code.element(segment.keys, at));
        kernel.assign(subscript(kernel.write(segment.positions), place), position);
      });
    });
    const Code own = code.variable(instance("Segment", {ranker_.type}));
    for_own_segment(code, segments_, [&](const Segment& segment) {
      Terms members = {kernel.size(segment.keys.count()), kernel.size(segment.wanted),
                       segment.count ? "&" + kernel.define(*segment.count) : "nullptr"};
      if (segment.list) {
        members.insert(members.end(), {tally(kernel, segment),
                                       call("view_as", {ranker_.type}, {kernel.write(*segment.list)})});
      }
      kernel.assign(own, aggregate("", members));
    });
    Terms parameters = ranker_.arguments();
    parameters.emplace_back(!lowering_.plan.layers());
    kernel.run(call("rank_segment", parameters, {own, source, emit}));
    constexpr int64_t kBlocksForFallback = 128;
    const Dim chunks = min(ranker_.chunks, 1024);
    const Dim spare =
        listed_.empty() ? 1 : max(floor_div(kBlocksForFallback, chunks * std::ssize(segments_)), 1);
    std::move(kernel).launch({chunks, std::ssize(segments_), spare});
  }

  Lowering& lowering_;
  std::vector<Segment> segments_;
  std::vector<Segment> listed_;
  Ranker ranker_;
};

// Lists the candidates, and sorts them.
void sort_segment(Lowering& lowering, const Segment& segment, bool largest) {
  const Dim length = segment.keys.count();
  const BufferId listed = lowering.plan.add_scratch(DType::kI64, lowering.plan.bound(length));
  list_true(lowering, {{segment.mask, listed, *segment.count}});
  const auto position = [&](ElementWriter& code, const Code& number) {
    return subscript(code.kernel().read(listed), number);
  };
  const auto key = [&](ElementWriter& code, const Index& at) {
    return code.element_at(segment.keys, {code.index(position(code, code.text(at.offset)), length)});
  };
  sort_rows(lowering, {.keys = {segment.keys.dtype(), {*segment.count}},
                       .k = min(segment.wanted, *segment.count),
                       .largest = largest,
                       .key = key,
                       .best = segment.best,
                       .order = segment.positions,
                       .payload = position});
}

}  // namespace

bool is_worth_a_shortlist(const PlanBuilder& plan, const Dim& length, const Dim& wanted) {
  return plan.bound(length).interval().max > kLongestDirect && !provably(less_equal(length, wanted));
}

void rank_long_row(Lowering& lowering, Value keys, const Ordering& ordering) {
  const Segment whole{.keys = keys, .wanted = ordering.k, .best = ordering.best, .positions = ordering.order};
  SegmentRanking(lowering, {whole}, ordering.largest);
}

void lower_select_topk(Lowering& lowering, const Instruction& instruction) {
  const op::SelectTopK& select = *instruction.as<op::SelectTopK>();
  std::vector<Segment> segments;
  for (size_t i = 0; i < select.limits.size(); ++i) {
    const Segment segment{instruction.inputs[2 * i],  instruction.inputs[(2 * i) + 1],
                          select.limits[i],           instruction.symbols[i],
                          lowering.add_result(2 * i), lowering.add_result((2 * i) + 1)};
    const Dim length = segment.keys.count();
    const Dim sorts = is_worth_sorting(lowering.plan, 1, length, min(segment.wanted, length));
    if (sorts == 0) {
      segments.push_back(segment);
    } else {
      lowering.plan.when(negated(sorts), [&] { SegmentRanking(lowering, {segment}, select.largest); });
      lowering.plan.when(sorts, [&] { sort_segment(lowering, segment, select.largest); });
    }
    if (segments.size() == kMostSegmentsPerLaunch || (i + 1 == select.limits.size() && !segments.empty()))
      SegmentRanking(lowering, std::exchange(segments, {}), select.largest);
  }
}

}  // namespace dg::gpu
