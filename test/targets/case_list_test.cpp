#include <gmock/gmock.h>

#include <set>

#include "base/error.hpp"
#include "ir/evaluate.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/pointwise.hpp"
#include "targets/ref/ref_target.hpp"
#include "verify/cases/cases.hpp"
#include "verify/cases/families.hpp"

// The list covers what it claims to, and its check notices each way of being wrong.
namespace dg::cases {
namespace {

using testing::HasSubstr;
using Tensors = std::vector<Tensor>;

void collect_names(const Module& module, std::set<std::string>& names) {
  for (const auto& instruction : module.instructions) {
    names.emplace(instruction->op.name());
    names.emplace(instruction->op.kind().name);
    for (const Module& inner : instruction->modules) collect_names(inner, names);
  }
}

TEST(CaseList, HasEveryFunctionAndAnIndirectCaseOfEveryPrimitive) {
  std::set<std::string> direct;
  std::set<std::string> indirect;
  for (const std::string& family : family_names()) {
    for (const Case& test : cases_of(family))
      collect_names(module_of(test), test.indirect ? indirect : direct);
  }
  for (const std::string_view function : fn_names())
    EXPECT_TRUE(direct.contains(std::string(function))) << function;
  for (const std::string& name : Op::all_names()) {
    if (name == op::Fusion::kName) continue;  // a target makes these itself, of every case
    EXPECT_TRUE(indirect.contains(std::string(Op::named(name)->kind().name))) << name;
  }
}

using Sabotage = std::function<void(size_t run, std::span<const Tensor> inputs, Tensors& results)>;

// The reference evaluation, except for what the sabotage does after each run.
class Faulty : public Executable {
 public:
  Faulty(Module module, Sabotage sabotage) : module_(std::move(module)), sabotage_(std::move(sabotage)) {}

  std::unique_ptr<Context> make_context() const override { return std::make_unique<Runner>(*this); }
  const Module& module() const override { return module_; }
  std::vector<StepInfo> steps() const override { return {}; }

 private:
  struct Runner : Context {
    explicit Runner(const Faulty& program) : program(program) {}
    void start(std::span<const Tensor> inputs, const RunOptions& /*options*/) override {
      SizeValues sizes;
      results = evaluate(program.module_, inputs, sizes);
      program.sabotage_(runs++, inputs, results);
    }
    Tensors finish() override { return results; }
    RunStats stats() const override { return {}; }

    const Faulty& program;
    Tensors results;
    size_t runs = 0;
  };

  Module module_;
  Sabotage sabotage_;
};

std::string failure_with(const Sabotage& sabotage) {
  const Case test{
      "negate", graph("<n in 0..9>(%x: f32[n])", "%out_y = neg(%x)"), {all(1)}, lengths({3, 4}), 1e-3};
  return find_failure(test, *make_ref_target(), Faulty(module_of(test), sabotage));
}

TEST(FindFailure, NoticesWrongResults) {
  EXPECT_EQ(failure_with([](size_t, auto, Tensors& results) { results[0].set_float(2, -1.001); }), "");
  EXPECT_EQ(
      failure_with([](size_t run, auto, Tensors& results) { results[0].set_float(2, run == 1 ? 5 : -1); }),
      "run 1, sizes [4]: output 'y' differs in 1 of f32[4], first at [2]: 5, not -1");
  EXPECT_THAT(failure_with([](size_t, auto, Tensors& results) { results[0].set_float(0, NAN); }),
              HasSubstr("nan"));
  EXPECT_THAT(failure_with([](size_t, auto, Tensors& results) { results[0] = Tensor(DType::kF32, {9}); }),
              HasSubstr("is f32[9], not f32[3]"));
  EXPECT_THAT(failure_with([](size_t, auto, Tensors&) { throw RunError() << "oops"; }),
              HasSubstr("gives \"oops\", not no error"));
}

TEST(FindFailure, NoticesSideEffectsAndUnrepeatableBits) {
  EXPECT_THAT(failure_with([](size_t, auto inputs, Tensors&) { inputs[0].set_float(0, 7); }),
              HasSubstr("changes its inputs"));
  EXPECT_THAT(
      failure_with([](size_t run, auto, Tensors& results) { results[0].set_float(0, -1 - (1e-6 * run)); }),
      HasSubstr("other bits"));
}

}  // namespace
}  // namespace dg::cases
