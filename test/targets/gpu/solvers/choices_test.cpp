#include <unistd.h>

#include <filesystem>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "ir/text.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/solvers/cases.hpp"
#include "targets/gpu/solvers/planted.hpp"

namespace dg::gpu {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr Case::Axis kSame = {.input = 12, .output = 12, .taps = 3, .pad = 1};
const Case kLayer = {DType::kF32, 1, 1, 8, 8, {kSame, kSame}};
constexpr const char* kAllButPlain = "gemv,depthwise,grouped,fma,mma,wgmma,bulk,mfma,wmma,vendor";

bool any_problem(const Problem&) { return true; }

std::string stderr_of(const std::function<void()>& action) {
  testing::internal::CaptureStderr();
  action();
  return testing::internal::GetCapturedStderr();
}

TEST(Switches, DisablingTheChoiceGivesAnotherAndDisablingAllGivesThePlainOne) {
  const std::string usual = expect_right(kLayer, open_simulator());
  EXPECT_NE(usual, "direct");
  const ScopedSwitch one("DISABLE_SOLVERS", usual);
  EXPECT_NE(expect_right(kLayer, open_simulator()), usual);
  const ScopedSwitch all("DISABLE_SOLVERS", cat("direct,", kAllButPlain));
  EXPECT_EQ(expect_right(kLayer, open_simulator()), "direct");
}

TEST(Switches, AForcedSolverIsUsedOnlyWhereItApplies) {
  const ScopedSwitch force("FORCE_SOLVERS", "gemv");
  EXPECT_THAT(expect_right({.batch = 40}, open_simulator()), StartsWith("gemv:"));
  EXPECT_THAT(expect_right(kLayer, open_simulator()), Not(StartsWith("gemv")));
}

TEST(Switches, AnUnknownSolverIsAnError) {
  const ScopedSwitch disable("DISABLE_SOLVERS", "fma,winograd");
  EXPECT_THAT(test::error_of([] { expect_right(kLayer, open_simulator()); }),
              HasSubstr("DYNAGRAPH_DISABLE_SOLVERS names the unknown solver 'winograd'; the known ones are "
                        "vendor, direct"));
}

TEST(Switches, TheListHasTheProblemItsCandidatesAndTheChoice) {
  const ScopedSwitch list("LIST_SOLVERS", "1");
  std::string chosen;
  const std::string text = stderr_of([&] { chosen = expect_right(kLayer, open_simulator()); });
  EXPECT_THAT(text, testing::AllOf(HasSubstr("f32 n1 g1 c8 k8 [12>12 t3 s1 d1 p1]"), HasSubstr(" direct"),
                                   HasSubstr("chosen: " + chosen)));
}

TEST(Registry, ANameIsTakenWhileItsSolverLives) {
  {
    const ScopedSolver planted(wrong_solver(any_problem));
    EXPECT_THAT(test::error_of([] { ScopedSolver{wrong_solver(any_problem)}; }),
                HasSubstr("already is a solver called 'wrong'"));
  }
  EXPECT_EQ(test::error_of([] { ScopedSolver{wrong_solver(any_problem)}; }), "no error");
}

TEST(Precision, F32ReachesNvidiasMatrixUnitsOnlyAsTf32) {
  const std::shared_ptr<const Compiler> compiler = open_simulator("sm_90")->compiler();
  Case problem = kLayer;
  EXPECT_THAT(problem.candidates("mma", *compiler), testing::IsEmpty());
  problem.tf32 = true;
  EXPECT_THAT(problem.candidates("mma", *compiler), Not(testing::IsEmpty()));
}

TEST(Gemv, ItsLanesAreNeverTooManyFor32Bits) {
  const ScopedSwitch force("FORCE_SOLVERS", "gemv:lanes64");
  const auto solver_for = [](int64_t rows) {
    const std::string text =
        cat("graph(%x: f32[", rows, ", 33], %w: f32[33, 8]) { %y = matmul(%x, %w) return %y }");
    return solver_of(*make_target(open_simulator())->compile(parse_module(text), {}));
  };
  EXPECT_EQ(solver_for(1 << 20), "gemv:lanes64");
  EXPECT_NE(solver_for(1 << 22), "gemv:lanes64");
}

// With an empty cache, and the plain solver beside whatever a test adds.
class Tuner : public testing::Test {
 protected:
  ~Tuner() override { std::filesystem::remove_all(folder); }

  // What the tuner says while the layer is compiled and checked.
  std::string tune(const std::shared_ptr<const Artifacts>& saved = nullptr) {
    return stderr_of(
        [&] { chosen = expect_right(kLayer, open_simulator(), {.exhaustive_tune = true, .saved = saved}); });
  }

  const std::string folder = cat(testing::TempDir(), "dynagraph_tuner_", getpid());
  const ScopedSwitch cache{"CACHE_DIR", folder};
  const ScopedSwitch tracing{"TRACE_BENCHMARKING", "1"};
  // As an entrant, the plain solver could win before the others are checked.
  const ScopedSwitch disable{"DISABLE_SOLVERS", cat("direct,", kAllButPlain)};
  std::string chosen;
};

TEST_F(Tuner, RejectsAWrongAndARacySolver) {
  const ScopedSolver wrong(wrong_solver(any_problem));
  const ScopedSolver racy(racy_solver(any_problem));
  const std::string said = tune();
  EXPECT_EQ(chosen, "direct");
  EXPECT_THAT(said, testing::ContainsRegex(
                        "solver wrong is rejected .*: 1 of 1152 values differ from the plain kernel's"));
  EXPECT_THAT(said, testing::ContainsRegex("solver racy is rejected .*: two runs differ"));
}

TEST_F(Tuner, RejectsASolverThatWritesNothingAndTakesARightOne) {
  const ScopedSolver idle(
      {"idle", [](const Problem&, const Machine&) {
         return std::vector<Candidate>{
             {"", 0, [](const Site& site) { KernelWriter(site.plan, site.info, 1).launch({1, 1, 1}); }}};
       }});
  const ScopedSolver right(planted_solver("right", "", any_problem));
  EXPECT_THAT(tune(), HasSubstr("1152 of 1152 values differ"));
  EXPECT_EQ(chosen, "right");
}

TEST_F(Tuner, RejectsALibraryWhoseActivationLosesNan) {
  Case layer = kLayer;
  layer.epilogue.activation = Ending::Activation::kRelu;
  const auto choice_with = [&](const std::string& name, const std::string& fault) {
    Solver library = planted_solver(name, fault, any_problem);
    library.library_version = [] { return "1"; };
    const ScopedSolver added(library);
    const ScopedSolver rival(wrong_solver(any_problem));
    return expect_right(layer, open_simulator(), {.exhaustive_tune = true});
  };
  const ScopedSwitch plain_is_no_rival("DISABLE_SOLVERS", "direct,gemv,depthwise,grouped,fma,mfma");
  EXPECT_EQ(choice_with("keeps", ""), "keeps");
  EXPECT_EQ(choice_with("loses", "if (y[7] != y[7]) y[7] = 0;"), "direct");
}

TEST_F(Tuner, AChoiceIsRememberedOnDiskAndInArtifacts) {
  const ScopedSolver wrong(wrong_solver(any_problem));
  const ScopedSolver right(planted_solver("right", "", any_problem));
  EXPECT_THAT(tune(), HasSubstr("| right |"));
  EXPECT_EQ(tune(), "");
  EXPECT_EQ(chosen, "right");

  const auto saved = std::make_shared<Artifacts>(
      make_target(open_simulator())->compile(kLayer.module(), {.exhaustive_tune = true})->artifacts());
  std::filesystem::remove_all(folder);
  EXPECT_EQ(tune(saved), "");
  EXPECT_EQ(chosen, "right");
  EXPECT_THAT(tune(), HasSubstr("| right |"));
}

TEST_F(Tuner, ALibraryThatRefusesIsPassedOver) {
  const auto refuse = [](Device&, const SizeValues&, std::span<const DeviceSpan>) -> Issue {
    throw DeviceError() << "no engine";
  };
  const auto lower = [=](const Site& site) { site.plan.add_step({site.info, LibraryWork{refuse}}); };
  const ScopedSolver library(
      {"library", [=](const Problem&, const Machine&) { return std::vector<Candidate>{{"", 0, lower}}; },
       [] { return "1"; }});
  const ScopedSwitch enable("DISABLE_SOLVERS", "gemv,grouped,fma,mfma");
  EXPECT_THAT(tune(), HasSubstr("| library | no engine"));
  EXPECT_EQ(chosen, "direct");
}

TEST_F(Tuner, OurOwnKernelStandsInAtSizesThatALibraryRefuses) {
  // It takes only even batches, and gives zeros, so that the result shows who ran.
  const auto lower = [](const Site& site) {
    const auto bind = [batch = site.problem.batch](Device&, const SizeValues& sizes,
                                                   std::span<const DeviceSpan> spans) -> Issue {
      if (sizes.evaluate(batch) % 2 != 0) throw DeviceError() << "no engine";
      return [result = spans[0]](Queue& queue) { queue.fill(result, 0); };
    };
    const std::vector<BufferId> result = {site.buffers.result};
    site.plan.add_step({site.info,
                        LibraryWork{bind, result, {site.problem.batch}},
                        {site.buffer_of(site.problem.x.source)},
                        result});
  };
  const ScopedSolver library(
      {"library", [=](const Problem&, const Machine&) { return std::vector<Candidate>{{"", 0, lower}}; },
       [] { return "1"; }});
  const std::string text = "graph<n in 1..8>(%x: f32[n, 3], %w: f32[3, 2]) { %y = matmul(%x, %w) return %y }";
  const auto compile = [&](const std::shared_ptr<const Artifacts>& saved) {
    return make_target(open_simulator())
        ->compile(parse_module(text), {.exhaustive_tune = true, .saved = saved});
  };
  const ScopedSwitch enable("DISABLE_SOLVERS", "gemv,grouped,fma,mfma");
  const ScopedSwitch quiet("TRACE_BENCHMARKING", "0");
  const auto saved = std::make_shared<Artifacts>(compile(nullptr)->artifacts());
  for (auto& [key, record] : *saved) {
    if (key.starts_with("choice-")) record = "library 1";
  }
  const std::shared_ptr<const Executable> program = compile(saved);
  ASSERT_EQ(solver_of(*program), "library");

  const std::unique_ptr<Context> context = program->make_context();
  for (const int64_t batch : {2, 3, 3, 2}) {
    const test::Tensors inputs = {test::seeded(DType::kF32, {batch, 3}, 1),
                                  test::seeded(DType::kF32, {3, 2}, 2)};
    const test::Tensors zeros = {Tensor::zeros(DType::kF32, {batch, 2})};
    EXPECT_TRUE(test::same_tensors(context->run(inputs), batch == 2 ? zeros : test::run(text, inputs), 1e-5))
        << batch;
  }
}

TEST_F(Tuner, SkipBenchmarkingTimesNothing) {
  const ScopedSwitch enable("DISABLE_SOLVERS", "");
  const ScopedSwitch skip("SKIP_BENCHMARKING", "1");
  EXPECT_EQ(tune(), "");
}

// A batch that the data decides, in a branch: the rows of x where `keep` is true, unless there are just
// three.
TEST(RunTimeBatch, EverySizeFromNoneToAllIsRight) {
  const std::string text = R"(
    graph(%x: f16[40, 3, 3, 64], %keep: bool[40], %w: f16[24, 3, 3, 64]) {
      %at = nonzero(%keep) defines n
      %rows = gather(%x, %at)
      %y = if[condition=zero(n - 3)](%rows, %w)
        graph(%a: f16[n, 3, 3, 64], %b: f16[24, 3, 3, 64]) {
          %c = slice[axis=3, start=0, count=24](%a)
          return %c }
        graph(%d: f16[n, 3, 3, 64], %e: f16[24, 3, 3, 64]) {
          %f = conv[strides={1, 1}, dilations={1, 1}, pads={1, 1}, output={3, 3}](%d, %e)
          return %f }
      return %y })";
  for (const char* solver : {"direct", "grouped", "mma:64x32x64_s3_k2", "wgmma:64x32x64_s4_c4"}) {
    const ScopedSwitch force("FORCE_SOLVERS", solver);
    const std::shared_ptr<const Executable> program =
        make_target(open_simulator("sm_90"))->compile(parse_module(text), {});
    ASSERT_THAT(solver_of(*program), StartsWith(solver));
    const std::unique_ptr<Context> context = program->make_context();
    for (const int count : {9, 0, 3, 40, 1}) {
      std::vector<int64_t> keep(40);
      std::fill_n(keep.rbegin(), count, 1);
      const test::Tensors inputs = {test::seeded(DType::kF16, {40, 3, 3, 64}, count), test::bools(keep),
                                    test::seeded(DType::kF16, {24, 3, 3, 64}, 1, -0.1, 0.1)};
      EXPECT_TRUE(test::same_tensors(context->run(inputs), test::run(text, inputs), 1e-3))
          << solver << ' ' << count;
    }
  }
}

TEST(MatrixEmulation, HasRoomForABlockOf512Threads) {
  const ScopedSwitch force("FORCE_SOLVERS", "mfma:128x64x16_s2");
  EXPECT_EQ(expect_right({.batch = 70, .filters = 72}, open_simulator("gfx90a")), "mfma:128x64x16_s2");
}

TEST(EmptySums, GiveTheEpilogueOfZero) {
  for (const char* solver : {"direct", "gemv", "grouped", "fma", "mfma"}) {
    const ScopedSwitch force("FORCE_SOLVERS", solver);
    const Case problem = {
        .batch = 5, .channels = 0, .epilogue = {.bias = true}, .constant_weights = false, .dynamic = true};
    EXPECT_THAT(expect_right(problem, open_simulator()), StartsWith(solver));
  }
}

}  // namespace
}  // namespace dg::gpu
