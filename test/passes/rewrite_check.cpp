#include "passes/rewrite_check.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/switches.hpp"
#include "fusion/kernels.hpp"
#include "ir/ops/sources.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "passes/graph.hpp"
#include "passes/pipeline.hpp"

namespace dg::test {
namespace {

std::vector<Instruction*> in_order_of_need(Module& module) {
  std::vector<Instruction*> roots;
  for (const auto& instruction : module.instructions) {
    if (instruction->as<op::Check>() != nullptr) roots.push_back(instruction.get());
  }
  for (const Value value : module.outputs) roots.push_back(value.instruction);
  for (const Value value : module.parameters) roots.push_back(value.instruction);
  Substitution none;
  return Graph(module, none).ancestry(roots);
}

std::string canonical_text(Module module) {
  const std::vector<Instruction*> order = in_order_of_need(module);
  std::ranges::stable_sort(module.instructions, {},
                           [&](const auto& each) { return std::ranges::find(order, each.get()); });
  return to_text(module, {.origins = false});
}

struct Scene {
  double low;
  double high;
  int64_t free_size;
};

// Indices lie in 0..2.
Tensors inputs_for(const Module& module, const Scene& scene, uint64_t seed) {
  SizeValues sizes;
  for (const Dim& size : module.input_sizes) {
    sizes.bind(size, std::clamp(scene.free_size, size.interval().min, size.interval().max));
  }
  Tensors inputs;
  for (const Value parameter : module.parameters) {
    const bool is_index = is_integer(parameter.dtype());
    inputs.push_back(seeded(parameter.dtype(), sizes.evaluate(parameter.shape()), ++seed,
                            is_index ? 0 : scene.low, is_index ? 3 : scene.high));
  }
  return inputs;
}

Module checked_against(const std::string& text, Module after, double tolerance) {
  const Module before = parse_module(text);
  uint64_t seed = 0;
  for (const Scene scene : {Scene{-4, -2, 3}, {-2, 2, 0}, {-2, 2, 7}, {-4, 1.5, 20}, {2, 4, 1}, {2, 4, 9}}) {
    const Tensors inputs = inputs_for(before, scene, seed += 100);
    Tensors expected;
    Tensors actual;
    const std::string error = error_of([&] { expected = run(before, inputs); });
    EXPECT_EQ(error_of([&] { actual = run(after, inputs); }), error);
    EXPECT_TRUE(same_tensors(actual, expected, tolerance)) << to_text(after);
  }
  return after;
}

}  // namespace

Module checked_optimized(const std::string& text, double tolerance) {
  return checked_against(text, optimized(text), tolerance);
}

Module optimized(const std::string& text) {
  Module module = parse_module(text);
  verify(module);
  optimize(module);
  return module;
}

void expect_rewrite(const std::string& before, const std::string& after, double tolerance) {
  EXPECT_EQ(canonical_text(checked_optimized(before, tolerance)), canonical_text(parse_module(after)));
}

void expect_declined(const std::string& rule, const std::string& reason, const std::string& text) {
  ASSERT_THAT(pass_names(), testing::Contains(rule));
  const std::string with_rule = canonical_text(checked_optimized(text, 1e-5));
  if (!reason.empty()) {
    const ScopedSwitch traced("TRACE_MATCHES", "2");
    testing::internal::CaptureStderr();
    optimized(text);
    EXPECT_THAT(testing::internal::GetCapturedStderr(),
                testing::ContainsRegex("rule " + rule + " [^\n]*" + reason));
  }
  const ScopedSwitch disabled("DISABLE_PASSES", rule);
  EXPECT_EQ(with_rule, canonical_text(optimized(text)));
}

void expect_operators(const std::string& before, const std::string& names, double tolerance) {
  Module module = checked_optimized(before, tolerance);
  std::vector<std::string_view> found;
  for (const Instruction* instruction : in_order_of_need(module)) {
    if (instruction->as<op::Parameter>() == nullptr && instruction->as<op::Constant>() == nullptr) {
      found.push_back(instruction->op.name());
    }
  }
  EXPECT_EQ(join(found, " "), names) << to_text(module);
}

void expect_kernels(const std::string& before, const std::string& kernels, double tolerance) {
  EXPECT_EQ(kernels_of(checked_against(before, fused_for_gpu(optimized(before)), tolerance)), kernels);
}

}  // namespace dg::test
