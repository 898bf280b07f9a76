#include "base/text.hpp"
#include "passes/rewrite_check.hpp"

namespace dg::test {
namespace {

TEST(Folding, FoldsAChainOfConstantsOfAnySize) {
  expect_operators(R"(graph(%x: f32[20, 30]) {
    %i = iota[count=600]()
    %f = convert(%i)
    %r = reshape[shape={30, 20}](%f)
    %t = transpose[permutation={1, 0}](%r)
    %y = add(%x, %t)
    return %y })",
                   "add");
}

TEST(Folding, LeavesALargeBroadcastDescribed) {
  expect_declined("fold_constants", "would be larger", R"(graph() {
    %a = constant[value=f32[1, 2]{1, 2}]()
    %b = broadcast[shape={40000, 2}](%a)
    %y = reshape[shape={80000}](%b)
    return %y })");
}

TEST(Folding, LeavesAFaultToTheRunThatReachesIt) {
  const std::string text = R"(graph<m in 0..20>(%x: i64[m]) {
    %y = if[condition=zero(m - 7)]() graph() {
      %a = constant[value=i64[]{1}]()
      %b = constant[value=i64[]{0}]()
      %q = div(%a, %b)
      return %q
    } graph() { %c = constant[value=i64[]{5}]() return %c }
    return %y })";
  expect_declined("fold_constants", "it faults", text);
}

TEST(Folding, LeavesWhatAFailingCheckGuards) {
  for (const char* guarded :
       {"%y = reshape[shape={3}](%at)", "%y, %i = topk[k=3](%at)", "%y = slice[start=900, count=1](%at)",
        "%i = iota[count=n - 3]() %y = neg(%i)", "%wide = broadcast[shape={3}](%at) %y = neg(%wide)",
        "%one = constant[value=f32[1, 1]{1}]() %wide = broadcast[shape={0, n - 3}](%one) %y = neg(%wide)"}) {
    const Module module = optimized(cat(R"(graph() {
      %mask = constant[value=bool[3]{1, 0, 1}]()
      %at = nonzero(%mask) defines n
      check[condition=zero(n - 3), message="too few"]() )",
                                        guarded, " return %y }"));
    EXPECT_EQ(error_of([&] { run(module, {}); }), "check: too few") << guarded;
  }
}

TEST(Folding, KnownSizesReachTheirUsersAndDecideBranches) {
  expect_rewrite(R"(graph(%x: f32[4]) {
    %mask = constant[value=bool[3]{1, 0, 1}]()
    %at = nonzero(%mask) defines n
    %count = sizes[values={n + 1}]()
    read_size(%count) defines k
    %y = if[condition=zero(k - 3)](%x) graph(%a: f32[4]) {
      %head = slice[count=k](%a)
      return %head
    } graph(%b: f32[4]) { return %b }
    return %y })",
                 "graph(%x: f32[4]) { %y = slice[count=3](%x) return %y }");
}

TEST(Folding, TracksSizesThatARewriteUncovers) {
  expect_rewrite(R"(graph<m in 0..9>(%x: i64[m]) {
    %own = sizes[values={m}, extents={1}]()
    %both = concat(%own, %x)
    %first = slice[count=1](%both)
    %twice = add(%first, %first)
    read_size(%twice) defines k
    %y = iota[count=k]()
    return %y })",
                 "graph<m in 0..9>(%x: i64[m]) { %y = iota[count=2 * m]() return %y }");
}

TEST(Cse, MergesSymbolsAndTheirChecks) {
  expect_rewrite(R"(graph(%keep: bool[9]) {
    %a = nonzero(%keep) defines m
    %b = nonzero(%keep) defines n
    check[condition=zero(m - n), message="sizes differ"]()
    %c = constant[value=i64[]{2}]()
    %d = constant[value=i64[]{2}]()
    %e = mul(%a, %c)
    %f = mul(%b, %d)
    %y = add(%e, %f)
    return %y })",
                 R"(graph(%keep: bool[9]) {
    %a = nonzero(%keep)
    %c = constant[value=i64[]{2}]()
    %e = mul(%a, %c)
    %y = add(%e, %e)
    return %y })");
}

TEST(Cse, ASymbolMergedInsideABranchIsMergedAfterIt) {
  expect_operators(R"(graph<m in 0..9>(%keep: bool[9], %x: f32[m]) {
    %y = if[condition=zero(m - 7)](%keep) graph(%a: bool[9]) {
      %p = nonzero(%a)
      %q = nonzero(%a) defines n
      %s = mul(%q, %p)
      %odd = less(%q, %s)
      %r = nonzero(%odd) defines k
      return %r
    } graph(%b: bool[9]) { %c = constant[value=i64[1]{5}]() return %c }
    %z = reshape[shape={1, select(zero(m - 7), k, 1)}](%y)
    return %z })",
                   "if reshape");
}

std::string with_constant(const std::string& dtype, const std::string& value, const std::string& expression) {
  return cat("graph(%x: ", dtype, "[4]) { %c = constant[value=", dtype, "[]{", value,
             "}]() %y = ", expression, " return %y }");
}

TEST(Identities, DropNeutralOperands) {
  expect_operators(with_constant("f32", "1", "mul(%c, %x)"), "");
  expect_operators(with_constant("f32", "1", "div(%x, %c)"), "");
  expect_operators(with_constant("f32", "0", "sub(%x, %c)"), "");
  expect_operators(with_constant("f32", "-0.0", "add(%x, %c)"), "");
  expect_operators(with_constant("i64", "0", "add(%c, %x)"), "");
  expect_operators(with_constant("i64", "0", "mul(%c, %x)"), "");
  expect_operators(with_constant("bool", "1", "and(%x, %c)"), "");
  expect_operators(with_constant("bool", "1", "where(%c, %x, %c)"), "");
  expect_operators(with_constant("f32", "2", "pow(%x, %c)"), "mul");
}

TEST(Identities, KeepWhatIeeeArithmeticCanTellApart) {
  expect_declined("identities", "", with_constant("f32", "0", "add(%x, %c)"));
  expect_declined("identities", "", with_constant("f32", "0", "mul(%x, %c)"));
  expect_declined("identities", "", with_constant("f32", "1", "div(%c, %x)"));
  expect_declined("identities", "", with_constant("i32", "1", "and(%x, %c)"));
  expect_declined("identities", "",
                  "graph(%x: f32[9]) { %h = convert[dtype=f16](%x) %y = convert(%h) return %y }");
  expect_operators("graph(%x: f16[9]) { %f = convert(%x) %y = convert[dtype=f16](%f) return %y }", "");
}

TEST(Identities, PositionsAreNeverNegative) {
  expect_operators(R"(graph(%keep: bool[9]) {
    %at = nonzero(%keep)
    %zero = constant[value=i64[]{0}]()
    %negative = less(%at, %zero)
    %other = neg(%at)
    %y = where(%negative, %other, %at)
    return %y })",
                   "nonzero");
}

TEST(Movement, ChainsOfViewsShorten) {
  expect_rewrite(R"(graph(%x: f32[2, 3, 8]) {
    %a = transpose[permutation={1, 2, 0}](%x)
    %b = transpose[permutation={2, 0, 1}](%a)
    %c = reshape[shape={6, 8}](%b)
    %d = reshape[shape={48}](%c)
    %e = slice[start=40, count=12, step=-3](%d)
    %f = slice[start=1, count=4, step=2](%e)
    return %f })",
                 R"(graph(%x: f32[2, 3, 8]) {
    %d = reshape[shape={48}](%x)
    %f = slice[start=37, count=4, step=-6](%d)
    return %f })");
}

TEST(Movement, ASliceOfAConcatReadsOnlyItsParts) {
  const std::string head = "graph<m in 0..9>(%a: f32[m], %b: f32[4], %c: f32[3]) { ";
  const std::string joined = head + "%ab = concat(%a, %b) %all = concat(%ab, %c) ";
  expect_rewrite(joined + "%y = slice[start=m, count=4](%all) return %y }", head + "return %b }");
  expect_rewrite(joined + "%y = slice[start=m + 3, count=2](%all) return %y }",
                 head + "%bc = concat(%b, %c) %y = slice[start=3, count=2](%bc) return %y }");
  expect_declined("slices", "", joined + "%y = slice[start=2, count=3](%all) return %y }");
}

TEST(Movement, AChainOfConcatsBecomesOne) {
  constexpr int kLength = 3000;
  std::string text = "graph(%v0: f32[1], %x: f32[2]) {\n";
  for (int i = 1; i <= kLength; ++i) text += cat("%v", i, " = concat(%v", i - 1, ", %x)\n");
  const Module module = optimized(cat(text, "return %v", kLength, " }"));
  Values parts(1 + kLength, module.parameters[1]);
  parts[0] = module.parameters[0];
  EXPECT_EQ(module.outputs[0].instruction->inputs, parts);
}

std::string gathered_at(const std::string& indices) {
  return "graph(%x: f32[2, 6]) { %i = constant[value=i64" + indices +
         "]() %y = gather[axis=1](%x, %i) return %y }";
}

TEST(GatherToSlice, TakesEvenlySpacedIndicesInsideTheAxis) {
  expect_operators(gathered_at("[]{-1}"), "slice reshape");
  expect_operators(gathered_at("[3]{5, 3, 1}"), "slice");
  expect_operators(gathered_at("[6]{0, 1, 2, 3, 4, 5}"), "");
  for (const char* other : {"[3]{0, 1, 3}", "[3]{-1, 0, 1}", "[2]{5, 6}", "[2]{1, 1}"}) {
    expect_declined("gather_to_slice", "", gathered_at(other));
  }
}

TEST(RowGather, ExpandedIndicesGatherWholeRows) {
  expect_rewrite(R"(graph(%x: f32[2, 5, 4], %i: i64[2, 3]) {
    %column = reshape[shape={2, 3, 1}](%i)
    %wide = broadcast[shape={2, 3, 4}](%column)
    %at = locate[shape={2, 5, 4}, axis=1](%wide)
    %flat = reshape[shape={40}](%x)
    %y = gather(%flat, %at)
    return %y })",
                 "graph(%x: f32[2, 5, 4], %i: i64[2, 3]) { %y = gather[axis=1, batch=1](%x, %i) return %y }");
}

std::string scattered(int width) {
  return cat("graph<m in 0..9>(%x: f32[5, 4], %i: i64[m, 1], %u: f32[m, ", width, "]) {",
             "%wide = broadcast[shape={m, ", width, "}](%i) %at = locate[shape={5, 4}](%wide)",
             "%places = reshape[shape={m * ", width, "}](%at) %values = reshape[shape={m * ", width, "}](%u)",
             "%flat = reshape[shape={20}](%x) %s = scatter[combine=add](%flat, %places, %values)",
             "%y = reshape[shape={5, 4}](%s) return %y }");
}

TEST(RowScatter, ExpandedIndicesScatterWholeRows) {
  expect_rewrite(scattered(4), R"(graph<m in 0..9>(%x: f32[5, 4], %i: i64[m, 1], %u: f32[m, 4]) {
    %rows = reshape[shape={m}](%i)
    %y = scatter[combine=add](%x, %rows, %u)
    return %y })");
  expect_declined("row_scatter", "whole rows", scattered(3));
}

TEST(ConstantsInward, InvariantConstantsFoldInsideALoopAndCarriedOnesStay) {
  expect_rewrite(R"(graph<m in 0..9>(%x: f32[m]) {
    %c = constant[value=f32[]{2}]()
    %y = loop[trips=m, carried=1](%c, %c) graph(%i: i64[], %sum: f32[], %step: f32[]) {
      %on = constant[value=bool[]{1}]()
      %down = neg(%step)
      %next = add(%sum, %down)
      return %on, %next
    } return %y })",
                 R"(graph<m in 0..9>(%x: f32[m]) {
    %c = constant[value=f32[]{2}]()
    %y = loop[trips=m, carried=1](%c) graph(%i: i64[], %sum: f32[]) {
      %on = constant[value=bool[]{1}]()
      %down = constant[value=f32[]{-2}]()
      %next = add(%sum, %down)
      return %on, %next
    } return %y })");
}

TEST(Loop, ItsSizesStayRightWhenItsBodyIsSimplified) {
  expect_operators(R"(graph<m in 1..9>(%x: f32[m]) {
    %a, %b = loop[trips=m](%x) graph(%i: i64[], %table: f32[m]) {
      %off = constant[value=bool[]{0}]()
      %on = not(%off)
      %two = constant[value=bool[2]{1, 1}]()
      %both = nonzero(%two)
      %same = equal(%table, %table)
      %all = nonzero(%same)
      return %on, %both, %all
    } defines turns, first, second
    %y = sizes[values={turns, first, second}, extents={3}]()
    return %y })",
                   "loop sizes");
}

}  // namespace
}  // namespace dg::test
