#include <absl/strings/str_replace.h>

#include <algorithm>
#include <array>

#include "ir/known_values.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"
#include "onnx/operators.hpp"
#include "onnx/scope.hpp"

namespace dg::onnx {
namespace {

constexpr std::array<const char*, 2> kBranchNames = {"then_branch", "else_branch"};

struct Branch {
  SubModule body;
  std::vector<Datum> results;
  std::optional<std::string> failure;  // why it can never be valid
};

std::vector<Datum> inline_branch(const Node& node, bool condition) {
  const char* name = kBranchNames[condition ? 0 : 1];
  return Scope(node, node.graph(name), name).run({});
}

void import_branch(const Node& node, const char* name, Branch& branch) {
  Scope scope(node, node.graph(name), name, &branch.body);
  try {
    branch.results = scope.run({});
  } catch (const NeedsValue&) {
    throw;
  } catch (const ModelError& error) {
    branch.failure = error.what();
  }
}

// Whether one `if` can give either.
bool have_one_form(const Datum& a, const Datum& b) {
  const auto same_form = [](Value x, Value y) { return x.dtype() == y.dtype() && x.rank() == y.rank(); };
  return a.kind == b.kind && a.axis == b.axis && a.kind != Datum::Kind::kGrowing &&
         std::ranges::equal(a.values, b.values, same_form);
}

Values all_values(const std::vector<Datum>& data) {
  Values values;
  for (const Datum& datum : data) values.insert(values.end(), datum.values.begin(), datum.values.end());
  return values;
}

// A result that both branches work out from sizes stays an expression, and so keeps its bounds.
std::optional<op::Sizes> choose_sizes(const Dim& condition, const Branch& then, Value a,
                                      const Branch& otherwise, Value b) {
  std::optional<std::vector<Dim>> chosen = tracked_elements(a);
  const std::optional<std::vector<Dim>> others = tracked_elements(b);
  if (!chosen || !others || a.type() != b.type() || !then.body.known_outside(*chosen) ||
      !otherwise.body.known_outside(*others)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < chosen->size(); ++i) (*chosen)[i] = select(condition, (*chosen)[i], (*others)[i]);
  return op::Sizes{*chosen, *static_extents(a.shape()), a.dtype()};
}

std::vector<Datum> add_if(Builder& builder, const Dim& condition, Branch& then, Branch& otherwise) {
  const Values then_values = all_values(then.results);
  const Values other_values = all_values(otherwise.results);
  std::vector<std::optional<op::Sizes>> sizes;
  for (size_t i = 0; i < then_values.size(); ++i) {
    sizes.push_back(choose_sizes(condition, then, then_values[i], otherwise, other_values[i]));
  }
  std::vector<Module> modules;
  modules.push_back(then.body.finish(then_values));
  modules.push_back(otherwise.body.finish(other_values));
  const Instruction& choice =
      builder.add_instruction(op::If{condition}, then.body.adopted(), std::move(modules));

  std::vector<Datum> results = then.results;
  size_t position = 0;
  for (Datum& result : results) {
    for (Value& value : result.values) {
      value = sizes[position] ? builder.add(*sizes[position]) : choice.result(position);
      ++position;
    }
  }
  return results;
}

// Throws NeedsInlining if the branches cannot be sub-modules of one `if`.
std::vector<Datum> import_both_branches(const Node& node, const Dim& condition) {
  // Both branches take the same inputs, in the same order.
  Branch then;
  Branch otherwise;
  import_branch(node, kBranchNames[0], then);
  for (const Value value : then.body.adopted()) otherwise.body.adopt(value);
  import_branch(node, kBranchNames[1], otherwise);
  for (const Value value : otherwise.body.adopted()) then.body.adopt(value);

  expect(!then.failure || !otherwise.failure, then.failure.value_or(""));
  if (then.failure || otherwise.failure) {
    const bool takes_then = !then.failure;
    const std::string reason =
        absl::StrReplaceAll(takes_then ? *otherwise.failure : *then.failure, {{"{}", "{ }"}});
    node.builder().require(takes_then ? condition : negated(condition), reason);
    return inline_branch(node, takes_then);
  }
  expect(then.results.size() == otherwise.results.size(), "its branches differ in their number of outputs");
  if (!std::ranges::equal(then.results, otherwise.results, have_one_form)) throw NeedsInlining{};
  return add_if(node.builder(), condition, then, otherwise);
}

Results import_if(const Node& node) {
  expect(node.input(0).dtype() == DType::kBool, "the condition must be bool, not ", node.input(0).dtype());
  const Dim condition = node.builder().as_dim(node.input(0));
  if (condition.is_constant()) return inline_branch(node, condition != 0);
  try {
    return import_both_branches(node, condition);
  } catch (const NeedsInlining&) {
    return inline_branch(node, node.constant_input(0).int_at(0) != 0);
  }
}

}  // namespace

OperatorTable branch_operators() { return {{"If", import_if}}; }

}  // namespace dg::onnx
