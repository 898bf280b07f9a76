#include "targets/gpu/solvers/planted.hpp"

#include <cstdlib>
#include <memory>

#include "passes/extra_rule.hpp"

namespace dg {
namespace {

// One layer of retinanet_shapes: the second grouped convolution of its second block.
bool is_chosen_layer(const gpu::Problem& problem) {
  return problem.groups == 4 && problem.channels == 12 && problem.axes.at(0).stride == 1;
}

// Takes relu(a + b) for relu(a) + relu(b) in residual blocks. Neither node is wrong without the other.
Rule split_relu() {
  const match::Capture sum, zero;
  const auto action = [=](Rewriter& rewriter, const match::Match& found) -> Rewrite {
    if (found[sum].instruction->origins.at(0).type != "Add" || found.root.origins.at(0).type != "Relu")
      return decline();
    const auto relu = [&](size_t term) {
      return rewriter.apply(Fn::kMax, {found[sum].input(term), found[zero]});
    };
    return rewriter.apply(Fn::kAdd, {relu(0), relu(1)});
  };
  return {"split_relu", match::apply(Fn::kMax, {sum.is(match::apply(Fn::kAdd)), zero}), action};
}

std::shared_ptr<void> plant(const char* fault) {
  const auto solver = [](const std::string& name, const std::string& line) {
    return std::make_shared<gpu::ScopedSolver>(gpu::planted_solver(name, line, is_chosen_layer));
  };
  const std::string_view name = fault != nullptr ? fault : "";
  if (name == "solver")
    return solver("hasty", "for (int i = block_id(); i < y.size; i += 128) y[i] += 0.25F;");
  if (name == "race")
    return solver("racy", "for (int i = 0; i < y.size; i += 7) y[i] = y[i] * 0.99F + block_id() * 1e-4F;");
  return name == "rewrite" ? std::make_shared<ExtraRule>(split_relu()) : nullptr;
}

const std::shared_ptr<void> kPlanted = plant(std::getenv("PLANTED_FAULT"));

}  // namespace
}  // namespace dg
