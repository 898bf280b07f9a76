#include "verify/selftest.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <sstream>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "ir/ops/selection.hpp"
#include "support/tensors.hpp"
#include "targets/ref/ref_target.hpp"

namespace dg::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

// The reference, on a module that `damage` has had its way with.
class Damaged : public Target {
 public:
  explicit Damaged(std::function<void(Module&)> damage) : damage_(std::move(damage)) {}

  std::string description() const override { return "damaged"; }
  std::shared_ptr<const Executable> compile(Module module, const CompileOptions& options) const override {
    damage_(module);
    return make_ref_target()->compile(std::move(module), options);
  }

 private:
  std::function<void(Module&)> damage_;
};

std::string report(const Target& target, const SelftestPlan& plan, bool passes) {
  std::ostringstream out;
  EXPECT_EQ(selftest(target, plan, out), passes) << out.str();
  return out.str();
}

TEST(Selftest, NamesTheCasesThatAWrongKernelFails) {
  const Damaged target([](Module& module) {
    for (const auto& instruction : module.instructions) {
      if (const auto* topk = instruction->as<op::TopK>())
        instruction->op = op::TopK{topk->axis, topk->k, true};
    }
  });
  EXPECT_THAT(report(target, {.only = {"topk", "loop"}}, false),
              AllOf(HasSubstr("- topk: topk/many_short_rows: run 0, sizes [1000]: output 'values' differs"),
                    HasSubstr(" and 3 failed"), HasSubstr("| loop ")));
}

TEST(Selftest, ACompilerThatFailsIsAFailureUnlessItIsAVendorRefusing) {
  const Damaged target([](Module&) { throw DeviceError() << "not today"; });
  EXPECT_THAT(report(target, {.only = {"loop"}}, false), HasSubstr("loop/carries_and_stacks: not today"));
  EXPECT_THAT(report(target, {.solvers = {{"ours"}}, .only = {"ours"}}, false), HasSubstr("ours: conv/"));
  EXPECT_THAT(report(target, {.solvers = {{"theirs", [] { return "9.1"; }}}, .only = {"theirs"}}, true),
              HasSubstr("library 9.1; refused layer_f32 (not today)"));
}

TEST(Selftest, ForcesEachSolverAndCountsOnlyTheCasesThatUseIt) {
  std::atomic<int> forced = 0;
  const Damaged target([&](Module&) { forced += switch_text("FORCE_SOLVERS") == "mfma" ? 1 : 0; });
  EXPECT_THAT(report(target, {.solvers = {{"mfma"}}, .only = {"mfma"}}, true),
              HasSubstr("| mfma         |      0 |      0 | solver for other GPUs"));
  EXPECT_GT(forced, 0);
}

TEST(Selftest, RejectsAnUnknownRow) {
  EXPECT_THAT(error_of([] { report(*make_ref_target(), {.only = {"top_k"}}, true); }),
              HasSubstr("has no row 'top_k'; it has pointwise, "));
}

}  // namespace
}  // namespace dg::test
