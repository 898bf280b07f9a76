#include <random>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "base/text.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/solvers/cases.hpp"

// Forces each solver in turn on awkward problems. --gtest_random_seed=N draws other ones.
namespace dg::gpu {
namespace {

using enum DType;

class Drawer {
 public:
  Drawer(uint64_t seed, double most_work) : random_(seed), most_work_(most_work) {}

  template <class T>
  T one_of(const std::vector<T>& values) {
    return values[random_() % values.size()];
  }

  Case draw(const std::vector<DType>& dtypes = {kF16, kF16, kF16, kF16, kBF16, kF32, kF32, kF32, kF64, kI32,
                                                kU64}) {
    for (;;) {
      Case problem = {.dtype = one_of(dtypes)};
      if (problem.dtype == kI8) problem.fill = number({0, -128, 5});
      problem.channels = number({1, 1, 2, 3, 4, 4, 7, 8, 12, 16, 24, 32, 40, 64, 136, 520});
      if (size_of(problem.dtype) == 1 && problem.channels > 8) problem.channels *= 2;
      problem.filters = number({1, 1, 3, 4, 8, 8, 18, 21, 32, 36, 72, 136, 264});
      if (one_in(8)) problem.channels = problem.filters = 1;
      problem.transposed = one_in(3);
      problem.constant_weights = !one_in(4);
      problem.dynamic = one_in(4);
      problem.tf32 = problem.dtype == kF32 && one_in(3);
      problem.epilogue = draw_epilogue(problem.dtype);
      const int64_t rank = number({0, 0, 1, 2, 2, 2, 3});
      problem.epilogue.gate = rank == 0 && problem.filters % 2 == 0 && is_float(problem.dtype) && one_in(4);
      problem.batch = rank == 0 ? number({1, 2, 17, 70, 200, 300}) : number({1, 1, 2, 3});
      (rank == 0 ? problem.instances : problem.groups) = number({1, 1, 1, 2, 3, 8, 32});
      while (std::ssize(problem.axes) < rank) problem.axes.push_back(draw_axis(problem.transposed));
      if (problem.multiplications() <= most_work_) return problem;
    }
  }

 private:
  int64_t number(const Extents& values) { return one_of(values); }
  bool one_in(uint64_t count) { return random_() % count == 0; }

  Ending draw_epilogue(DType dtype) {
    Ending epilogue = {.bias = !one_in(3), .residual = one_in(3), .widen = is_half(dtype) && one_in(4)};
    if (is_float(dtype))
      epilogue.activation = static_cast<Ending::Activation>(number({0, 0, 1, 1, 2, 3, 4, 5}));
    return epilogue;
  }

  // The padding may differ between the ends, exceed the filter, or be negative.
  Case::Axis draw_axis(bool transposed) {
    for (;;) {
      Case::Axis axis = {.input = number({1, 2, 5, 7, 9, 14, 15, 33}),
                         .taps = number({1, 1, 2, 3, 3, 3, 5}),
                         .stride = number({1, 1, 1, 2, 2, 3}),
                         .dilation = number({1, 1, 1, 2, 3}),
                         .pad = number({0, 0, 1, 1, 1, 2, 6, -1})};
      const int64_t padding = axis.pad + (one_in(3) ? number({0, 1, 4}) : axis.pad);
      const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
      axis.output = transposed ? (axis.input - 1) * axis.stride + reach - padding
                               : (axis.input + padding - reach + axis.stride) / axis.stride;
      if (axis.output > 0) return axis;
    }
  }

  std::mt19937_64 random_;
  double most_work_;
};

// An architecture to simulate, or "gpu" for the machine's own, and a solver.
class Sweep : public testing::TestWithParam<std::tuple<std::string, std::string>> {
 protected:
  void SetUp() override {
    if (on_gpu && !gpu_present()) GTEST_SKIP() << "there is no GPU";
    device = on_gpu ? open_gpu() : open_simulator(std::get<0>(GetParam()));
    if (const std::string missing = missing_library(solver); !missing.empty()) GTEST_SKIP() << missing;
  }

  // False if the solver has no candidate, or its library refuses the problem.
  bool force_some_candidate(const Case& problem) {
    const std::vector<std::string> names = problem.candidates(solver, *device->compiler(), device.get());
    return !names.empty() && force_candidate(problem, drawer.one_of(names));
  }

  bool force_candidate(const Case& problem, const std::string& name) {
    const ScopedSwitch force("FORCE_SOLVERS", name);
    try {
      EXPECT_EQ(expect_right(problem, device), name);
    } catch (const DeviceError& error) {
      if (std::string_view(error.what()).find("solver " + name + " for") == std::string_view::npos) throw;
      ++refusals;
      return false;
    }
    return true;
  }

  const bool on_gpu = std::get<0>(GetParam()) == "gpu";
  const std::string solver = std::get<1>(GetParam());
  std::shared_ptr<Device> device;
  int refusals = 0;
  Drawer drawer{std::hash<std::string>()(cat(std::get<0>(GetParam()), solver, GTEST_FLAG_GET(random_seed))),
                on_gpu ? 1e8 : 6e6};
};

TEST_P(Sweep, SeededProblemsEqualTheReference) {
  constexpr int kMostDraws = 20000;
  const int wanted = on_gpu ? 60 : 6;
  int done = 0;
  for (int draws = 0; done < wanted && draws < kMostDraws && refusals < 10 * wanted; ++draws)
    done += force_some_candidate(drawer.draw()) ? 1 : 0;
  if (on_gpu && done + refusals == 0) GTEST_SKIP() << "this GPU lacks " << solver;
  EXPECT_EQ(done, wanted) << "the library refused " << refusals;
}

TEST_P(Sweep, OperandsOfEightBits) {
  int all = 0;
  for (const DType dtype : {kI8, kF8}) {
    int done = 0;
    for (int draws = 0; done < (on_gpu ? 20 : dtype == kI8 ? 3 : 1) && draws < 2000; ++draws)
      done += force_some_candidate(drawer.draw({dtype})) ? 1 : 0;
    all += done;
  }
  if (all == 0) GTEST_SKIP() << solver << " does not take them";
}

class PackedSweep : public Sweep {};

TEST_P(PackedSweep, EachWidthOfCode) {
  for (int round = 0; round < (on_gpu ? 30 : 6); ++round) {
    const auto block = drawer.one_of<int64_t>({16, 32, 128});
    EXPECT_TRUE(force_some_candidate(
        {.dtype = drawer.one_of<DType>({kF16, kF32}),
         .batch = drawer.one_of<int64_t>({1, 3, 9}),
         .channels = block * drawer.one_of<int64_t>({1, 3, 8, 70}),
         .filters = drawer.one_of<int64_t>({2, 6, 24}),
         .epilogue = {.bias = round % 2 == 0, .residual = round % 4 == 1, .gate = round % 5 == 2},
         .dynamic = round % 2 == 1,
         .bits = 2 << round % 3,
         .block = block}));
  }
}

// A transposed 1x1 filter with padding 1 at this size is where another library's solver went wrong.
TEST_P(Sweep, TransposedPointFilterWithPadding) {
  int done = 0;
  for (const DType dtype : {kF32, kF16}) {
    const Case::Axis axis = {.input = 14, .output = 12, .taps = 1, .pad = 1};
    done += force_some_candidate({dtype, 8, 1, 16, 16, {axis, axis}, true}) ? 1 : 0;
  }
  if (done == 0) GTEST_SKIP() << solver << " does not take it";
}

// Runs that are empty, shorter than a tile and longer, and that start anywhere in one.
TEST_P(Sweep, GroupedProducts) {
  int done = 0;
  for (int round = 0; round < (on_gpu ? 8 : 2); ++round) {
    const Case problem = {.dtype = round % 4 == 3 ? kF32 : kF16,
                          .batch = 300,
                          .channels = drawer.one_of<int64_t>({64, 136}),
                          .filters = drawer.one_of<int64_t>({40, 72}),
                          .epilogue = {.residual = round % 2 == 0, .gate = round % 2 == 1},
                          .constant_weights = round % 3 != 1,
                          .dynamic = round % 2 == 1,
                          .ends = {0, 1, 150, 150, 233, 300}};
    done += force_some_candidate(problem) ? 1 : 0;
  }
  if (done == 0) GTEST_SKIP() << solver << " does not take them";
}

class CompilerSweep : public Sweep {};

// NVRTC 13.0 permutes the filters of this one wrongly, unless the kernel hides their numbers from it.
TEST_P(CompilerSweep, EveryCandidateForOneChannel) {
  const Case problem = {
      .dtype = kF16, .batch = 17, .channels = 1, .filters = 18, .epilogue = {.widen = true}, .dynamic = true};
  const std::vector<std::string> names = problem.candidates(solver, *device->compiler(), device.get());
  if (names.empty()) GTEST_SKIP() << "this GPU lacks " << solver;
  for (const std::string& name : names) force_candidate(problem, name);
}

class BulkSweep : public Sweep {};

// The drawn problems are too small for three warpgroups, and have too few tiles for a second team.
TEST_P(BulkSweep, TheLargestTilings) {
  const Ending ending = {.bias = true, .residual = true, .activation = Ending::Activation::kRelu};
  if (!on_gpu) {
    EXPECT_TRUE(force_candidate(
        {.dtype = kF16, .batch = 200, .channels = 136, .filters = 200, .epilogue = ending}, "bulk:192x192"));
    EXPECT_TRUE(
        force_candidate({.dtype = kF16, .batch = 14000, .channels = 64, .filters = 40, .epilogue = ending},
                        "bulk:128x64_t2"));
    return;
  }
  const Case problem = {.dtype = kF16, .batch = 9000, .channels = 136, .filters = 392, .epilogue = ending};
  const std::vector<std::string> names = problem.candidates(solver, *device->compiler(), device.get());
  if (names.empty()) GTEST_SKIP() << "this GPU lacks " << solver;
  for (const std::string& name : names) EXPECT_TRUE(force_candidate(problem, name));
}

// Rows of 32, 64 and 128 bytes, borders that a zero point fills, groups, and strides, each with and without
// pixels that the taps of a line share.
TEST_P(BulkSweep, Convolutions) {
  const Case::Axis same = {.input = 13, .output = 13, .taps = 3, .pad = 1};
  const Case::Axis wide = {.input = 19, .output = 17, .taps = 4, .dilation = 2, .pad = 3};
  const Case::Axis halved = {.input = 14, .output = 7, .taps = 3, .stride = 2, .pad = 1};
  const Ending ending = {.bias = true, .residual = true};
  int sharing = 0;
  for (const Case& problem : std::vector<Case>{
           {.dtype = kF16,
            .batch = 2,
            .channels = 128,
            .filters = 40,
            .axes = {same, same},
            .epilogue = ending},
           {.dtype = kF16,
            .batch = 3,
            .channels = 16,
            .filters = 64,
            .axes = {halved, wide},
            .dynamic = true},
           {.dtype = kBF16, .batch = 5, .channels = 32, .filters = 8, .axes = {wide}},
           {.dtype = kF16, .groups = 8, .channels = 16, .filters = 16, .axes = {same, same}},
           {.dtype = kF16, .groups = 16, .channels = 4, .filters = 4, .axes = {same, same}},
           {.dtype = kF16, .channels = 32, .filters = 36, .axes = {same, same}, .epilogue = ending},
           {.dtype = kI8, .channels = 32, .filters = 85, .axes = {halved, halved}, .fill = 5},
           {.dtype = kI8, .batch = 2, .channels = 64, .filters = 32, .axes = {same, wide}, .fill = -128},
           {.dtype = kI8, .channels = 32, .filters = 72, .axes = {halved, halved}, .fill = 5}}) {
    const std::vector<std::string> names = problem.candidates(solver, *device->compiler(), device.get());
    if (on_gpu && names.empty()) GTEST_SKIP() << "this GPU lacks " << solver;
    std::array<std::vector<std::string>, 2> kinds;
    for (const std::string& name : names)
      kinds.at(name.find("_h") == std::string::npos ? 0 : 1).push_back(name);
    ASSERT_FALSE(kinds[0].empty());
    sharing += kinds[1].empty() ? 0 : 1;
    for (const std::vector<std::string>& kind : kinds) {
      for (int i = 0; !kind.empty() && i < (on_gpu ? 3 : 1); ++i)
        EXPECT_TRUE(force_candidate(problem, drawer.one_of(kind)));
    }
  }
  EXPECT_EQ(sharing, 7);
}

TEST_P(BulkSweep, TeamsThatTakeManyTilesOfAConvolution) {
  const Case::Axis same = {.input = 56, .output = 56, .taps = 3, .pad = 1};
  const Case problem = {.dtype = kF16,
                        .batch = on_gpu ? 24 : 9,
                        .channels = on_gpu ? 64 : 16,
                        .filters = on_gpu ? 72 : 40,
                        .axes = {on_gpu ? same : Case::Axis{56, 56, 1}, same},
                        .epilogue = {.bias = true, .residual = true}};
  if (problem.candidates(solver, *device->compiler(), device.get()).empty())
    GTEST_SKIP() << "this GPU lacks " << solver;
  EXPECT_TRUE(force_candidate(problem, "bulk:128x64_t3_h"));
  if (on_gpu) {
    EXPECT_TRUE(force_candidate(problem, "bulk:256x64_t2"));
  }
}

std::string name_of_case(const testing::TestParamInfo<Sweep::ParamType>& test) {
  return std::get<0>(test.param) + '_' + std::get<1>(test.param);
}

INSTANTIATE_TEST_SUITE_P(Simulated, Sweep,
                         testing::ValuesIn(std::vector<Sweep::ParamType>{{"gfx90a", "direct"},
                                                                         {"gfx90a", "gemv"},
                                                                         {"sm_90", "gemv"},
                                                                         {"gfx90a", "depthwise"},
                                                                         {"gfx90a", "grouped"},
                                                                         {"gfx803", "fma"},
                                                                         {"sm_90", "fma"},
                                                                         {"sm_80", "mma"},
                                                                         {"sm_90", "wgmma"},
                                                                         {"sm_90", "bulk"},
                                                                         {"gfx90a", "mfma"},
                                                                         {"gfx942", "mfma"},
                                                                         {"gfx950", "mfma"},
                                                                         {"gfx1100", "wmma"},
                                                                         {"gfx1201", "wmma"}}),
                         name_of_case);

INSTANTIATE_TEST_SUITE_P(Real, Sweep,
                         testing::Combine(testing::Values("gpu"),
                                          testing::Values("direct", "gemv", "depthwise", "grouped", "fma",
                                                          "mma", "wgmma", "bulk", "mfma", "wmma", "cudnn",
                                                          "cublaslt")),
                         name_of_case);

INSTANTIATE_TEST_SUITE_P(
    On, PackedSweep,
    testing::ValuesIn(std::vector<Sweep::ParamType>{
        {"gfx90a", "packed"}, {"sm_90", "packed"}, {"sm_90", "fma"}, {"gpu", "packed"}, {"gpu", "fma"}}),
    name_of_case);

INSTANTIATE_TEST_SUITE_P(On, BulkSweep,
                         testing::Combine(testing::Values("sm_90", "gpu"), testing::Values("bulk")),
                         name_of_case);

INSTANTIATE_TEST_SUITE_P(Real, CompilerSweep,
                         testing::Combine(testing::Values("gpu"), testing::Values("fma", "mma", "wgmma")),
                         name_of_case);

}  // namespace
}  // namespace dg::gpu
