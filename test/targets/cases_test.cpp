#include "verify/cases/cases.hpp"

#include <gmock/gmock.h>

#include <cstdlib>

#include "base/error.hpp"
#include "targets/cpu/cpu_target.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/ref/ref_target.hpp"

// Runs the list of cases on every target. To run some of them:
//   CASE=rows build/bin/targets_test --gtest_filter='*sim_gfx90a_topk'
namespace dg::cases {
namespace {

struct TargetChoice {
  std::string name;
  std::function<std::shared_ptr<Target>()> open;  // gives null if this machine has no such target
};

void PrintTo(const TargetChoice& choice, std::ostream* out) {  // NOLINT(readability-identifier-naming)
  *out << choice.name;
}

std::vector<TargetChoice> target_choices() {
  return {
      {"ref", make_ref_target},
      {"cpu", [] { return cpu::available() ? cpu::make_target() : nullptr; }},
      {"sim_gfx90a", [] { return gpu::make_target(gpu::open_simulator("gfx90a")); }},
      {"sim_gfx1030", [] { return gpu::make_target(gpu::open_simulator("gfx1030")); }},
      {"sim_sm_90", [] { return gpu::make_target(gpu::open_simulator("sm_90")); }},
      {"gpu", [] { return gpu::gpu_present() ? gpu::make_target(gpu::open_gpu()) : nullptr; }},
  };
}

class EveryTarget : public testing::TestWithParam<std::tuple<TargetChoice, std::string>> {};

TEST_P(EveryTarget, MatchesTheReference) {
  const auto& [choice, family] = GetParam();
  const std::shared_ptr<Target> target = choice.open();
  if (!target) GTEST_SKIP() << "this machine has no " << choice.name << " target";
  const char* only = std::getenv("CASE");
  for (const Case& test : cases_of(family)) {
    if (only != nullptr && test.name != only) continue;
    try {
      const std::string failure = find_failure(test, *target, *target->compile(module_of(test), {}));
      if (!failure.empty()) ADD_FAILURE() << test.name << ": " << failure;
    } catch (const Error& error) {
      ADD_FAILURE() << test.name << " throws: " << error.what();
    }
  }
}

// The simulator's compiler accepts more than those of GPUs do.
TEST(OfflineCases, LoopsCompileForNvidia) {
  std::shared_ptr<Target> target;
  try {
    target = gpu::make_offline_target(gpu::open_compiler("sm_90"));
  } catch (const DeviceError& absent) {
    GTEST_SKIP() << absent.what();
  }
  for (const Case& test : cases_of("loop"))
    EXPECT_FALSE(target->compile(module_of(test), {})->artifacts().empty()) << test.name;
}

INSTANTIATE_TEST_SUITE_P(Cases, EveryTarget,
                         testing::Combine(testing::ValuesIn(target_choices()),
                                          testing::ValuesIn(family_names())),
                         [](const auto& info) {
                           return std::get<0>(info.param).name + "_" + std::get<1>(info.param);
                         });

}  // namespace
}  // namespace dg::cases
