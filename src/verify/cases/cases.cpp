#include "verify/cases/cases.hpp"

#include <algorithm>
#include <array>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "ir/dim_values.hpp"
#include "ir/text.hpp"
#include "ir/verifier.hpp"
#include "verify/cases/families.hpp"
#include "verify/cases/indirect.hpp"

namespace dg::cases {
namespace {

struct Family {
  std::string_view name;
  Cases (*make)();
};

constexpr auto kFamilies = std::to_array<Family>({
    {"pointwise", pointwise_cases},
    {"convert", convert_cases},
    {"movement", movement_cases},
    {"gather", gather_cases},
    {"scatter", scatter_cases},
    {"reduce", reduce_cases},
    {"rows", row_cases},
    {"cumulate", cumulate_cases},
    {"nonzero", nonzero_cases},
    {"topk", topk_cases},
    {"select_topk", select_topk_cases},
    {"nms", nms_cases},
    {"pool", pool_cases},
    {"roi_align", roi_align_cases},
    {"conv", conv_cases},
    {"matmul", matmul_cases},
    {"attention", attention_cases},
    {"sizes", sizes_cases},
    {"if", if_cases},
    {"loop", loop_cases},
});

}  // namespace

std::vector<std::string> family_names() {
  std::vector<std::string> names;
  for (const Family& family : kFamilies) names.emplace_back(family.name);
  return names;
}

Cases cases_of(const std::string& family) {
  const auto* found = std::ranges::find(kFamilies, family, &Family::name);
  if (found == kFamilies.end()) {
    throw InputError() << "there is no family of cases '" << family << "'; there are "
                       << join(family_names());
  }
  Cases cases = found->make();
  for (Case& test : cases) test.family = family;
  return cases;
}

Module module_of(const Case& test) {
  Module module = parse_module(test.text);
  if (test.indirect) module = indirect_module(module);
  verify(module);
  return module;
}

std::vector<Tensor> inputs_of(const Case& test, size_t run) {
  const Module module = parse_module(test.text);
  const Run& plan = test.runs[run];
  SizeValues sizes;
  for (size_t i = 0; i < module.input_sizes.size(); ++i) sizes.bind(module.input_sizes[i], plan.sizes.at(i));

  const std::vector<Fill>& fills = plan.fills.empty() ? test.fills : plan.fills;
  std::vector<Tensor> inputs;
  for (const Value& parameter : module.parameters) {
    const size_t position = inputs.size();
    inputs.emplace_back(parameter.dtype(), sizes.evaluate(parameter.shape()));
    fills.at(std::min(position, fills.size() - 1))(inputs.back(), hash_combine(run + 1, position));
  }
  return test.indirect ? indirect_inputs(module, plan.sizes, inputs) : inputs;
}

}  // namespace dg::cases
