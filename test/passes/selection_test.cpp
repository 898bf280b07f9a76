#include "base/switches.hpp"
#include "base/text.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

// A graph in which %at holds the n positions where x > 0.5, and %kept those elements.
std::string selected(const std::string& rest) {
  return R"(graph(%x: f32[24], %y: f32[24], %table: f32[24, 3], %i: i64[24]) {
    %c = constant[value=f32[]{0.5}]()
    %mask = less(%c, %x)
    %at = nonzero(%mask) defines n
    %kept = gather(%x, %at)
  )" + rest +
         "}";
}

// The same parameters and mask, with nothing selected.
std::string masked(const std::string& rest) {
  return R"(graph(%x: f32[24], %y: f32[24], %table: f32[24, 3], %i: i64[24]) {
    %c = constant[value=f32[]{0.5}]()
    %mask = less(%c, %x)
  )" + rest +
         "}";
}

TEST(Select, GatherAtUnravelledPositionsGathersAtThePositions) {
  expect_rewrite(R"(graph(%x: f32[12], %keep: bool[12]) {
    %at = nonzero(%keep)
    %cells = unravel[shape={3, 4}](%at)
    %columns = transpose[permutation={1, 0}](%cells)
    %rows = transpose[permutation={1, 0}](%columns)
    %offsets = ravel[shape={3, 4}](%rows)
    %y = gather(%x, %offsets)
    return %y })",
                 R"(graph(%x: f32[12], %keep: bool[12]) {
    %at = nonzero(%keep)
    %y = gather(%x, %at)
    return %y })");
}

TEST(Select, LooksThroughPickedRowsAndRejoinedColumns) {
  expect_operators(R"(graph(%keep: bool[12], %pick: i64[2]) {
    %at = nonzero(%keep)
    %cells = unravel[shape={3, 4}](%at)
    %some = gather(%cells, %pick)
    %row = slice[axis=1, start=0, count=1](%some)
    %column = slice[axis=1, start=1, count=1](%some)
    %joined = concat[axis=1](%row, %column)
    %offsets = ravel[shape={3, 4}](%joined)
    return %offsets })",
                   "nonzero gather");
}

std::string ravel_by_hand(int width) {
  return cat(R"(graph(%x: f32[12], %keep: bool[12]) {
    %at = nonzero(%keep) defines n
    %cells = unravel[shape={3, 4}](%at)
    %row = slice[axis=1, start=0, count=1](%cells)
    %column = slice[axis=1, start=1, count=1](%cells)
    %width = constant[value=i64[]{)",
             width, R"(}]()
    %start = mul(%row, %width)
    %offsets = add(%column, %start)
    %flat = reshape[shape={n}](%offsets)
    %y = gather(%x, %flat)
    return %y })");
}

TEST(Select, CancelsARavelByHandOnlyWithTheRightWidth) {
  expect_operators(ravel_by_hand(4), "nonzero gather");
  expect_declined("select", "", ravel_by_hand(3));
}

TEST(Select, KeepsCoordinatesThatAreExchangedOrOfAnotherShape) {
  expect_declined("select", "not, unchanged", R"(graph(%keep: bool[16]) {
    %at = nonzero(%keep)
    %cells = unravel[shape={4, 4}](%at)
    %exchanged = slice[axis=1, start=1, count=2, step=-1](%cells)
    %mirrored = ravel[shape={4, 4}](%exchanged)
    %wider = ravel[shape={4, 5}](%cells)
    return %mirrored, %wider })");
}

TEST(SelectTopK, FusesTheMaskTheRankingAndItsPayloads) {
  expect_rewrite(selected(R"(
    %rows = gather(%table, %at)
    %best, %order = topk[k=min(5, n)](%kept)
    %best_rows = gather(%rows, %order)
    %best_at = gather(%at, %order)
    return %best, %best_rows, %best_at)"),
                 masked(R"(
    %best, %best_at = select_topk[limits={5}](%mask, %x)
    %best_rows = gather(%table, %best_at)
    return %best, %best_rows, %best_at)"));
}

TEST(SelectTopK, RanksAnotherTensorAndKeepsTheCount) {
  expect_rewrite(selected(R"(
    %other = gather(%y, %at)
    %product = mul(%kept, %other)
    %least, %order = topk[k=min(5, n), largest=false](%product)
    %count = sizes[values={n}, extents={1}]()
    return %least, %count)"),
                 masked(R"(
    %product = mul(%x, %y)
    %least, %at = select_topk[limits={5}, largest=false](%mask, %product) defines n
    %count = sizes[values={n}, extents={1}]()
    return %least, %count)"));
}

TEST(SelectTopK, FollowsTheOrderThroughLaterPicksAndRowWiseWork) {
  expect_operators(selected(R"(
    %rows = gather(%table, %at)
    %label = reduce[kind=argmax, axes={1}](%rows)
    %best, %order = topk[k=n](%kept)
    %backwards = slice[start=n - 1, count=n, step=-1](%order)
    %picked = gather(%label, %backwards)
    return %picked)"),
                   "less select_topk slice gather reduce");
}

TEST(SelectTopK, AFixedKStillFailsWithTooFewCandidates) {
  expect_operators(selected(R"(
    check[condition=nonnegative(n - 2), message="k is too large"]()
    %best, %order = topk[k=2](%kept)
    return %best)"),
                   "less select_topk slice check check");
}

TEST(SelectTopK, DeclinesWhereSomethingElseNeedsTheSelection) {
  const std::string ranked = "%best, %order = topk[k=min(5, n)](%kept)\n";
  expect_declined("select_topk", "indices among the selected", selected(ranked + "return %best, %order"));
  expect_declined("select_topk", "elements have other users", selected(ranked + "return %best, %at"));
  expect_declined("select_topk", "elements have other users",
                  selected(ranked + "%sum = reduce[axes={0}](%kept) return %best, %sum"));
  expect_declined("topk_gather", "do not follow", selected(ranked + R"(
    %running = cumulate(%kept)
    %picked = gather(%running, %order)
    return %picked)"));
  expect_declined("topk_gather", "as long as the keys",
                  selected(ranked + "%z = gather(%y, %order) return %z"));
}

TEST(SelectTopK, DeclinesAnotherK) {
  expect_declined("select_topk", "k is not", selected("%best, %order = topk[k=n / 2](%kept) return %best"));
}

TEST(SelectTopK, DeclinesKeysThatDependOnTheSelection) {
  expect_declined("select_topk", "depend on the selection", selected(R"(
    %count = sizes[values={n - 9}]()
    %factor = convert(%count)
    %key = mul(%kept, %factor)
    %best, %order = topk[k=min(5, n)](%key)
    return %best)"));
}

TEST(SelectTopK, DeclinesKeysThatCouldFaultWhereTheMaskIsFalse) {
  expect_declined("select_topk", "mask rejects", R"(graph(%i: i64[24]) {
    %zero = constant[value=i64[]{0}]()
    %six = constant[value=i64[]{6}]()
    %mask = less(%zero, %i)
    %at = nonzero(%mask) defines n
    %kept = gather(%i, %at)
    %key = div(%six, %kept)
    %best, %order = topk[k=min(5, n)](%key)
    return %best })");
}

TEST(MergeMasks, TwoMasksNeedOneCompaction) {
  expect_rewrite(selected(R"(
    %other = gather(%y, %at)
    %wins = less(%other, %kept)
    %again = nonzero(%wins)
    %z = gather(%other, %again)
    return %z)"),
                 masked(R"(
    %wins = less(%y, %x)
    %both = and(%mask, %wins)
    %at = nonzero(%both)
    %z = gather(%y, %at)
    return %z)"));
}

TEST(MergeMasks, DeclinesWhereTheFirstSelectionIsNeededOrSavesWork) {
  const std::string again = "%low = less(%key, %kept) %again = nonzero(%low) %z = gather(%kept, %again)\n";
  expect_declined("merge_masks", "other users",
                  selected("%key = gather(%y, %at)" + again + "return %z, %again"));
  expect_declined("merge_masks", "too much work", selected(R"(
    %rows = gather(%table, %at)
    %sums = reduce[axes={1}](%rows)
    %key = reshape[shape={n}](%sums))" + again + "return %z"));
}

TEST(Siblings, IndependentSelectionsKeepTheirOwnLimitsAndCounts) {
  expect_rewrite(R"(graph(%a: bool[9], %x: f32[9], %b: bool[5], %y: f32[5]) {
    %p, %i = select_topk[limits={3}](%a, %x)
    %q, %j = select_topk[limits={2}](%b, %y)
    %all = concat(%i, %j)
    return %all, %q })",
                 R"(graph(%a: bool[9], %x: f32[9], %b: bool[5], %y: f32[5]) {
    %p, %i, %q, %j = select_topk[limits={3, 2}](%a, %x, %b, %y)
    %all = concat(%i, %j)
    return %all, %q })");
}

TEST(Siblings, DeclinesAnotherDirectionOrTypeAndADependency) {
  expect_declined("siblings", "before or after", R"(graph(%a: bool[9], %x: f32[9], %i: i64[9]) {
    %p, %at = select_topk[limits={3}](%a, %x) defines n
    %q, %j = select_topk[limits={3}, largest=false](%a, %x)
    %r, %k = select_topk[limits={3}](%a, %i)
    %s, %l = select_topk[limits={n / 2}](%a, %x)
    return %p, %q, %r, %s })");
}

std::string thresholded(const std::string& dtype, const std::string& score, const std::string& test) {
  return cat("graph(%x: ", dtype, "[4096], %y: ", dtype, "[4096]) {\n %c = constant[value=", dtype,
             "[]{0.4}]()\n", score, "\n %mask = ", test, "\n %at = nonzero(%mask) return %at }");
}

TEST(Threshold, ScreensBeforeTheExactTest) {
  expect_operators(thresholded("f32", "%s = sigmoid(%x)", "less(%c, %s)"), "sigmoid less less and nonzero");
  expect_operators(thresholded("f32", "%s = exp(%x)", "less_equal(%c, %s)"),
                   "exp less_equal less and nonzero");
  expect_operators(
      thresholded("f32", "%a = sigmoid(%x) %b = sigmoid(%y) %p = mul(%a, %b) %s = sqrt(%p)", "less(%c, %s)"),
      "sigmoid sigmoid mul sqrt less less and nonzero");
}

TEST(Threshold, AdmitsEveryHalfThatPasses) {
  for (const DType dtype : {DType::kF16, DType::kBF16}) {
    const Tensor every_value(dtype, {1 << 16});
    for (int bits = 0; bits < 1 << 16; ++bits) every_value.data<uint16_t>()[bits] = bits;
    for (const double threshold : {0.002, 0.05, 0.5, 0.999, 1.0}) {
      const std::string text =
          cat("graph(%x: ", dtype, "[65536]) { %c = constant[value=", dtype, "[]{", threshold,
              "}]() %s = sigmoid(%x) %m = less_equal(%c, %s) %at = nonzero(%m) return %at }");
      const Module screened = optimized(text);
      EXPECT_EQ(screened.outputs[0].input(0).instruction->op.name(), "and");
      EXPECT_TRUE(same_tensors(run(screened, {every_value}), run(text, {every_value})));
    }
  }
}

TEST(Threshold, DeclinesWhatMayNotRise) {
  const std::string reason = "no mask starts";
  expect_declined("threshold", reason, thresholded("f32", "%s = sigmoid(%x)", "less(%s, %c)"));
  expect_declined("threshold", reason,
                  thresholded("f32", "%a = sigmoid(%x) %s = mul(%a, %y)", "less(%c, %s)"));
  expect_declined("threshold", reason, thresholded("f32", "%s = sin(%x)", "less(%c, %s)"));
}

TEST(GatherEarly, ReducesOnlyTheRowsThatAreTaken) {
  expect_rewrite(R"(graph(%x: f32[20, 6], %at: i64[2]) {
    %e = exp(%x)
    %sum = reduce[axes={1}](%e)
    %y = gather(%sum, %at)
    return %y })",
                 R"(graph(%x: f32[20, 6], %at: i64[2]) {
    %rows = gather(%x, %at)
    %e = exp(%rows)
    %y = reduce[axes={1}](%e)
    return %y })");
}

TEST(GatherEarly, ComposesGathersOnlyIfNoBadIndexCanGoUnseen) {
  const std::string head =
      "graph(%x: f32[20], %y: f32[20], %i: i64[9], %j: i64[2]) { %best, %at = topk[k=9](%y) ";
  expect_rewrite(head + "%a = gather(%x, %at) %b = gather(%a, %j) return %b }",
                 head + "%a = gather(%at, %j) %b = gather(%x, %a) return %b }");
  expect_declined("gather_early", "", head + "%a = gather(%x, %i) %b = gather(%a, %j) return %b }");
}

TEST(GatherEarly, DeclinesSharedWorkAndKeepsTheIndexCheck) {
  expect_declined("gather_early", "",
                  "graph(%x: f32[20], %i: i64[2]) { %e = exp(%x) %y = gather(%e, %i) return %y, %e }");
  expect_declined("gather_early", "",
                  "graph(%x: f32[4], %i: i64[9]) { %e = exp(%x) %y = gather(%e, %i) return %y }");
  expect_operators(R"(graph(%x: f32[2]) {
    %i = constant[value=i64[1]{2}]()
    %e = exp(%x)
    %y = gather(%e, %i)
    return %y })",
                   "gather exp");
}

// A graph in which %rows are the n results of an NMS.
std::string suppressed(const std::string& attributes, const std::string& rest) {
  return R"(graph(%boxes: f32[1, 20, 4], %scores: f32[1, 2, 20], %data: f32[20]) {
    %c = constant[value=f32[]{0.5}]()
    %rows = nms[per_class=20)" +
         attributes + "](%boxes, %scores, %c, %c) defines n\n" + rest + "}";
}

TEST(Limit, NmsStopsAtTheLastRowThatIsRead) {
  expect_rewrite(suppressed("", R"(
    %box = slice[axis=1, start=2, count=1](%rows)
    %kept = reshape[shape={n}](%box)
    %found = gather(%data, %kept)
    %first = slice[count=min(n, 3)](%found)
    return %first)"),
                 suppressed(", limit=3", R"(
    %box = slice[axis=1, start=2, count=1](%rows)
    %kept = reshape[shape={n}](%box)
    %first = gather(%data, %kept)
    return %first)"));
  const std::string middle =
      "%middle = slice[start=min(n, 2), count=min(n, 4) - min(n, 2)](%rows) return %middle";
  expect_rewrite(
      suppressed("", middle),
      suppressed(", limit=4", "%middle = slice[start=min(n, 2), count=n - min(n, 2)](%rows) return %middle"));
}

TEST(Limit, LooksThroughPaddingToAFixedCount) {
  const std::string padded = R"(
    %padding = constant[value=i64[2, 3]{0, 0, 0, 0, 0, 0}]()
    %long = concat(%rows, %padding)
    %fixed = slice[count=2](%long)
    return %fixed)";
  expect_rewrite(suppressed("", padded), suppressed(", limit=2", padded));
}

TEST(Limit, DeclinesWhereLaterRowsOrTheFullCountMatter) {
  const std::string first = "%first = slice[count=min(n, 3)](%rows)\n";
  expect_declined("limit", "may be read", suppressed("", first + "return %first, %rows"));
  expect_declined("limit", "may be read",
                  suppressed("", "%last = slice[start=max(n - 3, 0), count=min(n, 3)](%rows) return %last"));
  expect_declined("limit", "full count",
                  suppressed("", first + "%count = sizes[values={n}]() return %first, %count"));
}

TEST(Limit, KeepsRowsWhoseIndexMayBeBad) {
  expect_declined("limit", "may be read", suppressed("", R"(
    %short = slice[count=10](%data)
    %box = slice[axis=1, start=2, count=1](%rows)
    %found = gather(%short, %box)
    %first = slice[count=min(n, 3)](%found)
    return %first)"));
}

TEST(SelectTopK, FollowsCoordinatesIntoTensorsOfAnySize) {
  expect_operators(R"(graph<m in 0..20>(%boxes: f32[m, 4], %x: f32[m * 3], %keep: bool[m * 3]) {
    %at = nonzero(%keep) defines n
    %three = constant[value=i64[]{3}]()
    %anchor = div(%at, %three)
    %rows = gather(%boxes, %anchor)
    %kept = gather(%x, %at)
    %best, %order = topk[k=min(5, n)](%kept)
    %y = gather(%rows, %order)
    return %y })",
                   "select_topk div gather");
}

TEST(Limit, ASortThatIsSlicedBecomesATopK) {
  expect_rewrite(selected(R"(
    %sorted, %order = topk[k=n](%kept)
    %sorted_at = gather(%at, %order)
    %first = slice[count=min(n, 4)](%sorted_at)
    return %first)"),
                 masked(R"(
    %best, %first = select_topk[limits={4}](%mask, %x)
    return %first)"));
}

// A graph that takes the branches `empty` if no element passes, and `body` otherwise. Both see %k, the
// elements that pass, and %at, one index.
std::string guarded(const std::string& empty, const std::string& body) {
  const std::string head = " graph(%k: f32[n], %table: f32[2], %j: i64[]) { ";
  return R"(graph(%x: f32[8], %t: f32[2], %i: i64[]) {
    %c = constant[value=f32[]{0.5}]()
    %mask = less(%c, %x)
    %at = nonzero(%mask) defines n
    %kept = gather(%x, %at)
    %y = if[condition=zero(4 * n)](%kept, %t, %i))" +
         head + empty + " }" + head + body + " } return %y }";
}

constexpr const char* kNothing = "%none = constant[value=f32[0]{}]() return %none";

TEST(EmptyGuard, ABodyThatGivesNothingForNothingIsInlined) {
  expect_operators(guarded(kNothing,
                           "%most = reduce[kind=max, axes={0}](%k) %m = broadcast[shape={n}](%most) %r = "
                           "sub(%k, %m) return %r"),
                   "less nonzero gather reduce reshape sub");
}

TEST(EmptyGuard, LetsTheLimitReachAnNms) {
  expect_rewrite(R"(graph<m in 0..20>(%boxes: f32[1, m, 4], %scores: f32[1, 1, m]) {
    %rows = if[condition=zero(m)](%boxes, %scores) graph(%a: f32[1, m, 4], %b: f32[1, 1, m]) {
      %none = constant[value=i64[0, 3]{}]()
      return %none
    } graph(%d: f32[1, m, 4], %e: f32[1, 1, m]) {
      %c = constant[value=f32[]{0.5}]()
      %kept = nms[per_class=20](%d, %e, %c) defines n
      return %kept
    }
    %first = slice[count=min(3, select(zero(m), 0, n))](%rows)
    return %first })",
                 R"(graph<m in 0..20>(%boxes: f32[1, m, 4], %scores: f32[1, 1, m]) {
    %c = constant[value=f32[]{0.5}]()
    %first = nms[per_class=20, limit=3](%boxes, %scores, %c)
    return %first })");
}

TEST(EmptyGuard, SeesThatNoCandidatesInManyLevelsGiveNoRows) {
  Dim candidates = 0;
  for (int level = 0; level < 8; ++level) candidates = candidates + min(1000, Dim::symbol("n", {0, 5000}));
  const Dim rows = Dim::symbol("rows", {0, kUnbounded}, 80 * candidates);
  EXPECT_EQ(select(equal(candidates, 0), 0, rows), rows);
}

TEST(EmptyGuard, KeepsAGuardThatIsNeeded) {
  expect_declined("empty_guard", "different results",
                  guarded("%dummy = constant[value=f32[1]{-1}]() return %dummy", "return %k"));
  expect_declined("empty_guard", "different results",
                  guarded(kNothing, "%sum = reduce[axes={0}](%k) return %sum"));
  expect_declined("empty_guard", "may fail",
                  guarded(kNothing, "%f = gather(%table, %j) %r = mul(%k, %f) return %r"));
  expect_declined("empty_guard", "may fail",
                  guarded(kNothing, R"(check[condition=nonnegative(n - 1), message="empty"]() return %k)"));
}

}  // namespace
}  // namespace dg::test
