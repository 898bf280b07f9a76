#include "targets/gpu/solvers/problem.hpp"

#include <algorithm>
#include <unordered_map>

#include "base/text.hpp"
#include "ir/edit.hpp"
#include "ir/ops/sources.hpp"

namespace dg::gpu {
namespace {

bool reads_each_pixel_once(const Problem::Axis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.pad == 0 && provably_equal(axis.input, axis.output);
}

void read_conv(const op::Conv& conv, const Shape& x, const Shape& weights, Problem& problem) {
  const Window& window = conv.window;
  problem.epilogue = conv.epilogue;
  problem.batch = x.front();
  problem.groups = conv.groups;
  problem.channels = weights.back();
  problem.filters = floor_div(weights.front(), conv.groups);
  problem.transposed = conv.transposed;
  for (int64_t a = 0; a < window.rank(); ++a) {
    problem.axes.push_back(
        {x[a + 1], window.output[a], weights[a + 1], window.strides[a], window.dilations[a], window.pads[a]});
  }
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
  problem.epilogue = matmul.epilogue;
  problem.instances = shared ? 1 : count;
  problem.batch = (shared ? count : 1) * a[rank - 2];
  problem.channels = b[b.size() - (matmul.transposed_b ? 1 : 2)];
  problem.filters = b[b.size() - (matmul.transposed_b ? 2 : 1)];
  problem.filters_last = !matmul.transposed_b;
}

// Walks a stage, and follows constants into the branches of its `if`s.
class ProblemFinder {
 public:
  std::vector<Problem> problems;

  void visit(const Module& module, bool conditional) {
    for (const auto& instruction : module.instructions) {
      for (const Module& branch : instruction->modules) {
        for (size_t i = 0; i < branch.parameters.size(); ++i) {
          arguments_[branch.parameters[i]] = instruction->inputs[i];
        }
        visit(branch, true);
      }
      if (instruction->as<op::Conv>() || instruction->as<op::MatMul>()) add(*instruction, conditional);
    }
  }

 private:
  void add(const Instruction& instruction, bool conditional) {
    const Values& inputs = instruction.inputs;
    Problem problem{&instruction, inputs[0].dtype(), instruction.types[0].dtype, instruction.types[0].dtype};
    if (const auto* conv = instruction.as<op::Conv>()) {
      read_conv(*conv, inputs[0].shape(), inputs[1].shape(), problem);
    } else {
      read_matmul(*instruction.as<op::MatMul>(), inputs[0].shape(), inputs[1].shape(), problem);
    }
    problem.weights = constant(inputs[1]);
    if (problem.epilogue.bias) {
      problem.bias_dtype = inputs[2].dtype();
      problem.bias = constant(inputs[2]);
    }
    problem.host_driven = !conditional;
    problems.push_back(std::move(problem));
  }

  std::optional<Tensor> constant(Value value) const {
    if (const auto found = arguments_.find(value); found != arguments_.end()) return constant(found->second);
    const auto* constant = value.as<op::Constant>();
    return constant != nullptr ? std::optional(constant->value) : std::nullopt;
  }

  std::unordered_map<Value, Value> arguments_;
};

// Gives each symbol of `size` its bound, or `most` if that is less.
void assume_bounds(const Dim& size, int64_t most, SizeValues& values) {
  for (const Dim& symbol : size.symbols()) {
    if (values.has(symbol)) continue;
    int64_t value = std::min(most, symbol.interval().max);
    if (symbol.bound().interval().max < kMostSmallOffset) {
      assume_bounds(symbol.bound(), most, values);
      value = std::min(value, values.evaluate(symbol.bound()));
    }
    values.bind(symbol, std::max(value, symbol.interval().min));
  }
}

// Sizes with no bound get a batch of a few images, and otherwise as much as keeps all tensors moderate.
SizeValues typical_sizes(const std::vector<Problem>& problems) {
  constexpr int64_t kOpenBatch = 4;
  constexpr double kMostElements = 1 << 26;
  for (int64_t most = 1024;; most /= 2) {
    SizeValues values;
    bool moderate = true;
    for (const Problem& problem : problems) {
      const Dim& images = problem.instruction->inputs[0].dim(0);
      const bool open =
          images.interval().max >= kMostSmallOffset && problem.instruction->inputs[0].rank() > 2;
      if (open) assume_bounds(images, std::min(most, kOpenBatch), values);
    }
    for (const Problem& problem : problems) {
      for (const Dim& symbol : used_symbols(*problem.instruction)) assume_bounds(symbol, most, values);
      for (const Value& tensor : {problem.instruction->inputs[0], problem.instruction->result()}) {
        double elements = 1;
        for (const int64_t extent : values.evaluate(tensor.shape())) elements *= static_cast<double>(extent);
        moderate = moderate && (elements <= kMostElements || tensor.count().is_constant());
      }
    }
    if (moderate || most == 1) return values;
  }
}

double largest_magnitude(const Dim& size) {
  return std::max(-static_cast<double>(size.interval().min), static_cast<double>(size.interval().max));
}

}  // namespace

Dim Problem::rows() const {
  Dim count = batch;
  for (const Axis& axis : axes) count = count * axis.output;
  return count;
}

Dim Problem::taps() const {
  Dim count = 1;
  for (const Axis& axis : axes) count = count * axis.taps;
  return count;
}

bool Problem::has_small_offsets() const {
  double reach = largest_magnitude(instances * batch * groups * channels);
  for (const Axis& axis : axes) {
    reach *= largest_magnitude(axis.input) + largest_magnitude(axis.pad) +
             largest_magnitude(axis.output * axis.stride + axis.taps * axis.dilation);
  }
  return std::max({reach, largest_magnitude(results()), largest_magnitude(instruction->inputs[1].count())}) <
         kMostSmallOffset;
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
  const Epilogue& epilogue = problem.epilogue;
  const std::string_view activation = Epilogue::kActivationNames[static_cast<size_t>(epilogue.activation)];
  const std::pair<bool, std::string> features[] = {
      {problem.transposed, "transposed"},
      {problem.filters_last, "filters_last"},
      {!problem.weights || (epilogue.bias && !problem.bias), "computed_weights"},
      {!problem.host_driven, "device_driven"},
      {!problem.has_small_offsets(), "wide_offsets"},
      {epilogue.bias, cat("bias:", problem.bias_dtype)},
      {epilogue.residual, "residual"},
      {epilogue.activation != Epilogue::Activation::kNone, std::string(activation)},
      {epilogue.alpha != 0 || epilogue.beta != 0, cat('(', epilogue.alpha, ',', epilogue.beta, ')')},
      {epilogue.widen, "widen"}};
  for (const auto& [present, name] : features) {
    if (present) text += ' ' + name;
  }
  return text;
}

std::vector<Problem> find_problems(const Stage& stage) {
  ProblemFinder finder;
  finder.visit(stage.module, false);
  const SizeValues typical = typical_sizes(finder.problems);
  const DimSet host_sizes(stage.host_sizes.begin(), stage.host_sizes.end());
  for (Problem& problem : finder.problems) {
    for (const Dim& symbol : used_symbols(*problem.instruction)) {
      problem.typical.bind(symbol, typical.evaluate(symbol));
      problem.host_driven = problem.host_driven && host_sizes.contains(symbol);
    }
  }
  return std::move(finder.problems);
}

int64_t vector_width(const Dim& size, int64_t most) {
  while (most > 1 && floor_mod(size, most) != Dim(0)) most /= 2;
  return most;
}

}  // namespace dg::gpu
