#include "targets/gpu/solvers/problem.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/edit.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/sources.hpp"
#include "targets/gpu/solvers/problem_sizes.hpp"

namespace dg::gpu {
namespace {

bool reads_each_pixel_once(const Problem::Axis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && provably_equal(axis.input, axis.output);
}

// The planner leaves between an operand and its source only reshapes, or views that the target has accepted.
Operand operand_of(Value value, int64_t batch_axes) {
  const Shape& shape = value.shape();
  if (const Value source = op::without_reshapes(value); !op::is_view(source.instruction->op)) {
    return {source,
            Matrices::dense(element_count(axes_of(shape, 0, batch_axes)),
                            element_count(axes_of(shape, batch_axes, value.rank() - 1)), shape.back())};
  }
  const View view = view_of(value);
  return {view.source, view.layout.value().matrices(batch_axes).value()};
}

void read_conv(const op::Conv& conv, const Shape& x, const Shape& weights, Problem& problem) {
  const Window& window = conv.window;
  problem.batch = x.front();
  problem.groups = conv.groups;
  problem.channels = weights.back();
  problem.filters = floor_div(weights.front(), conv.groups);
  problem.transposed = conv.transposed;
  problem.fill = conv.fill;
  for (int64_t a = 0; a < window.rank(); ++a) {
    problem.axes.push_back(
        {x[a + 1], window.output[a], weights[a + 1], window.strides[a], window.dilations[a], window.pads[a]});
  }
  problem.by_filter = {op::without_reshapes(problem.instruction->inputs[1]),
                       Matrices::dense(1, weights[0], problem.depth())};
  if (std::ranges::all_of(problem.axes, reads_each_pixel_once)) {
    problem.batch = problem.rows();
    problem.axes.clear();
    problem.transposed = false;
  }
}

void read_matmul(const op::MatMul& matmul, const Shape& a, const Shape& b, Problem& problem) {
  const auto rank = std::ssize(a);
  const Dim count = element_count(axes_of(a, 0, rank - 2));
  const bool shared = b.size() == 2;
  problem.instances = shared ? 1 : count;
  problem.batch = (shared ? count : 1) * a[rank - 2];
  problem.channels = b[b.size() - (matmul.transposed_b ? 1 : 2)];
  problem.filters = b[b.size() - (matmul.transposed_b ? 2 : 1)];

  const Value second = problem.instruction->inputs[1];
  const int64_t batch = second.rank() - 2;
  if (second.as<op::Dequantize>() != nullptr) {
    problem.packed = second.instruction;
    return;
  }
  if (!op::is_view(op::without_reshapes(second).instruction->op)) {
    (matmul.transposed_b ? problem.by_filter : problem.by_depth) = operand_of(second, batch);
    return;
  }
  const View view = view_of(second);
  Extents order(second.rank());
  std::iota(order.begin(), order.end(), 0);
  if (!matmul.transposed_b) std::swap(order[batch], order.back());
  const std::optional<Matrices> rows =
      view.layout ? view.layout->transposed(order).matrices(batch) : std::nullopt;
  const int64_t width = vector_width(problem.channels, 16 / static_cast<int64_t>(size_of(problem.dtype)));
  if (rows && rows->alignment(width) == width) problem.by_filter = {view.source, *rows};
}

void read_grouped(const Values& inputs, Problem& problem) {
  problem.batch = inputs[0].dim(0);
  problem.channels = inputs[1].dim(2);
  problem.filters = inputs[1].dim(1);
  problem.by_filter = operand_of(inputs[1], 1);
  problem.row_groups = {op::without_reshapes(inputs[2]), inputs[1].dim(0).constant()};
}

void read_attention(const Instruction& attention, Problem& problem) {
  const Shape& q = attention.inputs[0].shape();
  const Value v = attention.inputs[2];
  const int64_t batch = batch_axes(attention);
  problem.instances = element_count(axes_of(q, 0, batch));
  problem.batch = q[batch];
  problem.channels = q.back();
  problem.filters = v.shape().back();
  const Value stored = problem.epilogue.result;
  problem.attention = {v.dim(batch), operand_of(attention.inputs[1], batch), operand_of(v, batch),
                       stored == attention.result()
                           ? Matrices::dense(problem.instances, problem.batch, problem.filters)
                           : layout_within(attention.result(), stored).value().matrices(batch).value()};
}

// Walks a stage, and follows constants into the branches of its `if`s.
class ProblemFinder {
 public:
  std::vector<Problem> problems;

  void visit(const Module& module, bool conditional, bool is_in_map = false) {
    for (const auto& instruction : module.instructions) {
      if (instruction->as<op::Loop>() != nullptr) {
        visit(instruction->modules[0], true, is_in_map || op::is_map(*instruction));
        continue;
      }
      for (const Module& inner : instruction->modules) {
        for (size_t i = 0; i < inner.parameters.size(); ++i)
          arguments_[inner.parameters[i]] = instruction->inputs[i];
      }
      if (const auto* fusion = instruction->as<op::Fusion>()) {
        if (fusion->kind == op::Fusion::Kind::kContraction) add(*instruction, conditional, is_in_map);
        continue;
      }
      for (const Module& branch : instruction->modules) visit(branch, true, is_in_map);
    }
  }

 private:
  void add(const Instruction& fusion, bool conditional, bool is_in_map) {
    const Instruction& hero = op::hero_of(fusion);
    const Values& inputs = hero.inputs;
    Problem& problem = problems.emplace_back(Problem{&fusion, &hero, inputs[0].dtype(), epilogue_of(fusion)});
    problem.host_driven = !conditional;
    problem.is_in_map = is_in_map;
    problem.x = operand_of(inputs[0], batch_axes(hero));
    if (hero.as<op::Attention>() != nullptr) return read_attention(hero, problem);
    if (const auto* conv = hero.as<op::Conv>()) {
      read_conv(*conv, inputs[0].shape(), inputs[1].shape(), problem);
    } else if (hero.as<op::GroupedMatMul>() != nullptr) {
      read_grouped(inputs, problem);
    } else {
      read_matmul(*hero.as<op::MatMul>(), inputs[0].shape(), inputs[1].shape(), problem);
    }
    problem.weights = constant(inputs[1]);
    if (sums_of(hero.op)->bias) {
      problem.bias_source = op::without_reshapes(inputs[2]);
      problem.bias = constant(inputs[2]);
    }
  }

  std::optional<Tensor> constant(Value value) const {
    value = op::without_reshapes(value);
    if (const auto found = arguments_.find(value); found != arguments_.end()) return constant(found->second);
    const auto* constant = value.as<op::Constant>();
    return constant != nullptr ? std::optional(constant->value) : std::nullopt;
  }

  std::unordered_map<Value, Value> arguments_;
};

double largest_magnitude(const Dim& size) {
  return std::max(-static_cast<double>(size.interval().min), static_cast<double>(size.interval().max));
}

}  // namespace

Dim Problem::rows() const {
  Dim count = batch;
  for (const Axis& axis : axes) count = count * axis.output;
  return count;
}

Dim Problem::row_tiles(int64_t height) const {
  if (!row_groups) return instances * ceil_div(rows(), height);
  return min(batch, ceil_div(batch, height) + row_groups->count - 1);
}

Shape Problem::image_sizes() const {
  const Value images = instruction->inputs[0];
  return instruction->as<op::Conv>() != nullptr ? axes_of(images.shape(), 1, images.rank() - 1) : Shape();
}

Dim Problem::taps() const {
  Dim count = 1;
  for (const Axis& axis : axes) count = count * axis.taps;
  return count;
}

Shape Problem::multiplication_factors() const {
  if (!attention) return {sums(), depth()};
  return {instances * batch, attention->keys, channels + filters};
}

double Problem::multiplications() const {
  double count = 1;
  for (const Dim& factor : multiplication_factors()) count *= typically(factor);
  return count;
}

bool Problem::has_small_offsets() const {
  double reach = largest_magnitude(instances) * largest_magnitude(batch) * largest_magnitude(x.at.row_step);
  for (const Axis& axis : axes) {
    reach *= largest_magnitude(axis.input) + largest_magnitude(axis.pad) +
             largest_magnitude(axis.output * axis.stride + axis.taps * axis.dilation);
  }
  Shape counts = {sums(), instances * batch,
                  by_filter ? by_filter->source.count() : instruction->inputs[1].count()};
  if (instances != 1) counts.push_back(x.source.count());
  if (attention) counts.insert(counts.end(), {attention->k.source.count(), attention->v.source.count()});
  return reach + largest_magnitude(x.at.offset) < kMostSmallOffset &&
         std::ranges::all_of(
             counts, [](const Dim& count) { return largest_magnitude(count) < kMostSmallOffset; });
}

int64_t batch_axes(const Instruction& contraction) {
  const bool shares_weights = contraction.as<op::Conv>() != nullptr || contraction.inputs[1].rank() == 2;
  return shares_weights ? 0 : contraction.inputs[0].rank() - 2;
}

std::string describe(const Problem& problem) {
  const auto size = [&](const Dim& dim) {
    return cat(dim.is_constant() ? "" : "~", problem.typical.evaluate(dim));
  };
  std::string text = cat(problem.dtype, problem.instances == 1 ? "" : " x" + size(problem.instances), " n",
                         size(problem.batch), " g", problem.groups, " c", size(problem.channels), " k",
                         size(problem.filters));
  for (const Problem::Axis& axis : problem.axes) {
    text += cat(" [", size(axis.input), '>', size(axis.output), " t", size(axis.taps), " s", axis.stride,
                " d", axis.dilation, " p", size(axis.pad), ']');
  }
  std::vector<std::string_view> scores;
  for (const Module& module : problem.instruction->modules) {
    for (const auto& step : module.instructions) {
      if (!step->inputs.empty()) scores.push_back(step->op.name());
    }
  }
  const auto* packed = problem.packed != nullptr ? problem.packed->as<op::Dequantize>() : nullptr;
  const std::pair<bool, std::string> features[] = {
      {problem.attention.has_value(),
       problem.attention ? cat("attention to ", size(problem.attention->keys), " (", join(scores, " "), ')')
                         : ""},
      {problem.row_groups.has_value(), cat("in ", problem.weight_matrices(), " runs")},
      {problem.transposed, "transposed"},
      {problem.fill != 0, "filled"},
      {problem.packed != nullptr, packed != nullptr ? cat(packed->bits, "_bits_in_", packed->block) : ""},
      {problem.x.at.row_step != problem.groups * problem.channels, "strided"},
      {!problem.attention && !problem.by_filter && packed == nullptr, "filters_last"},
      {!problem.attention && (!problem.weights || (problem.bias_source && !problem.bias)),
       "computed_weights"},
      {!problem.host_driven, "device_driven"},
      {!problem.has_small_offsets(), "wide_offsets"},
      {static_cast<bool>(problem.bias_source),
       problem.bias_source ? cat("bias:", problem.bias_source.dtype()) : ""},
      {!problem.epilogue.text.empty(), "> " + problem.epilogue.text},
      {problem.result_dtype() != problem.dtype, cat("> ", problem.result_dtype())}};
  for (const auto& [present, name] : features) {
    if (present) text += ' ' + name;
  }
  return text;
}

std::vector<Problem> find_problems(const Stage& stage, bool size_classes) {
  ProblemFinder finder;
  finder.visit(stage.module, false);
  const DimSet host_sizes = to_dim_set(stage.host_sizes);
  std::vector<Problem> all;
  for (Problem& problem : finder.problems) {
    for (const Dim& symbol : used_symbols(*problem.fusion))
      problem.host_driven &= host_sizes.contains(symbol);
    problem.host_knows_images = std::ranges::all_of(problem.image_sizes(), [&](const Dim& size) {
      return std::ranges::all_of(size.symbols(),
                                 [&](const Dim& symbol) { return host_sizes.contains(symbol); });
    });
    std::ranges::move(at_typical_sizes(problem, host_sizes, size_classes), std::back_inserter(all));
  }
  return all;
}

}  // namespace dg::gpu
