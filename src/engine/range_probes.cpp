#include "engine/range_probes.hpp"

#include <algorithm>

#include "engine/quantized_sites.hpp"
#include "ir/edit.hpp"
#include "ir/ops/control.hpp"
#include "onnx/expr.hpp"
#include "onnx/lowering.hpp"

namespace dg {
namespace {

// A row is f32[1, 2]: the largest of -x and of x, and at least 0. So rows combine by their maximum, and zeros
// stand for what was not computed.
class Prober {
 public:
  Prober(const onnx::NodeKeys& keys, const Recipe& recipe) : keys_(keys), recipe_(recipe) {}

  // Gives the rows of the module's sites, or null if it has none.
  Value probe(Module& module) {
    const std::vector<Site> sites = find_sites(module, keys_, recipe_);
    std::vector<Instruction*> parents;
    for (const auto& instruction : module.instructions) {
      if (instruction->as<op::If>() != nullptr || instruction->as<op::Loop>() != nullptr)
        parents.push_back(instruction.get());
    }
    Builder builder(module, Builder::OnImpossible::kCheckAtRunTime);
    Values rows;
    for (const Site& site : sites) rows.push_back(row_of(builder, site));
    for (Instruction* parent : parents) {
      for (Module& body : parent->modules) {
        if (const Value inner = probe(body)) rows.push_back(pass_outward(builder, *parent, body, inner));
      }
    }
    return rows.empty() ? Value() : builder.concat(rows, 0);
  }

  // Three texts for each row, each after its length. The module carries them, since the variants of one
  // program may differ in their sites.
  Tensor labels() const { return Tensor::from_ints(DType::kI32, {std::ssize(labels_)}, labels_); }

 private:
  Value row_of(Builder& builder, const Site& site) {
    for (const std::string& text :
         {site.key, site.reader->place(), std::string(site.weights ? "layer" : "")}) {
      labels_.push_back(std::ssize(text));
      labels_.insert(labels_.end(), text.begin(), text.end());
    }
    builder.origins = site.reader->origins;
    const onnx::Expr x = onnx::Expr(builder, site.chain.back()).widened();
    const auto extreme = [&](Reduction kind) {
      return x.reduce(kind, onnx::axis_range(0, x.rank())).reshape({1, 1});
    };
    return builder.concat({maximum(-extreme(Reduction::kMin), 0), maximum(extreme(Reduction::kMax), 0)}, 1);
  }

  static Value pass_outward(Builder& builder, Instruction& parent, const Module& source, Value rows) {
    for (Module& body : parent.modules) {
      body.outputs.push_back(&body == &source ? rows : Builder(body).filled(rows.type(), 0));
      tidy(body);
    }
    parent.infer();
    const onnx::Expr result(builder, parent.results().back());
    if (parent.as<op::If>() != nullptr) return result;
    return maximum(result.reduce(Reduction::kMax, {0}).reshape(rows.shape()), 0);
  }

  const onnx::NodeKeys& keys_;
  const Recipe& recipe_;
  std::vector<int64_t> labels_;
};

}  // namespace

void add_probes(Module& module, const onnx::NodeKeys& keys, const Recipe& recipe) {
  Prober prober(keys, recipe);
  const Value rows = prober.probe(module);
  Builder builder(module);
  module.outputs.push_back(builder.constant(prober.labels()));
  module.outputs.push_back(rows ? rows : builder.constant(Tensor(DType::kF32, {0, 2})));
  module.output_names.insert(module.output_names.end(), {"(sites)", "(ranges)"});
  tidy(module);
}

std::vector<Reading> read_probes(std::span<const Tensor> results) {
  const int32_t* label = results[results.size() - 2].data<int32_t>();
  const auto next_text = [&] {
    const int32_t* first = label + 1;
    label = first + *label;
    return std::string(first, label);
  };
  const Tensor& rows = results.back();
  std::vector<Reading> readings;
  for (int64_t row = 0; row < rows.extent(0); ++row) {
    const float* ends = rows.data<float>() + (2 * row);
    readings.push_back({next_text(), next_text(), !next_text().empty(), {-ends[0], ends[1]}});
  }
  return readings;
}

}  // namespace dg
