#include "targets/gpu/solvers/cases.hpp"

#include <cmath>

#include "base/error.hpp"
#include "base/text.hpp"
#include "ir/builder.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/text.hpp"
#include "targets/gpu/gpu_target.hpp"
#include "targets/gpu/lowering/costs.hpp"

namespace dg::gpu {
namespace {

struct Graph {
  Module module;
  test::Tensors inputs;
};

class GraphWriter {
 public:
  explicit GraphWriter(const Case& problem) : case_(problem) {}

  Graph write() && {
    const Ending& ending = case_.epilogue;
    const bool goes_on = ending.residual || ending.activation != Ending::Activation::kNone || ending.gate;
    const Sums sums = {.bias = ending.bias, .widen = ending.widen || (goes_on && is_half(case_.dtype))};
    const Op op = case_.axes.empty() ? product(sums) : convolution(sums);
    const DType sum_dtype = sum_type(case_.dtype);
    const DType result_dtype = ending.widen || size_of(case_.dtype) == 1 ? sum_dtype : case_.dtype;
    if (ending.bias) add_operand(sum_dtype, {result_.back()}, case_.constant_weights);
    Value y = builder_.add_instruction(op, operands_).result();
    if (ending.residual) {
      add_operand(result_dtype, result_);
      y = builder_.apply(Fn::kAdd, {y, builder_.convert(operands_.back(), sum_dtype)});
    }
    y = activated(y);
    graph_.module.outputs = {builder_.convert(ending.gate ? gated(y) : y, result_dtype)};
    graph_.module.output_names = {"y"};
    return std::move(graph_);
  }

 private:
  Dim size(int64_t value, int64_t least = 0) {
    if (!case_.dynamic) return value;
    // Some have a bound, and some need 64-bit offsets.
    const Dim symbol = Dim::symbol("n", {least, case_.filters % 2 == 0 ? 2 * value + 1 : int64_t{1} << 31});
    values_.bind(symbol, value);
    return graph_.module.input_sizes.emplace_back(symbol);
  }

  void add_operand(DType dtype, const Shape& shape, bool constant = false, double scale = 1) {
    const double range = is_float(dtype) ? scale : std::min<double>(highest_integer(dtype), 1e9);
    const Tensor values = test::seeded(dtype, values_.evaluate(shape), operands_.size(),
                                       is_unsigned(dtype) ? 0 : -range, range);
    // Some matrix units keep only 14 bits of a sum of these. On such a grid that loses nothing at any depth.
    const double steps = operands_.empty() ? 8 : 32;
    for (int64_t i = 0; dtype == DType::kF8 && i < values.count(); ++i)
      values.set_float(i, std::round(values.float_at(i) * steps) / steps);
    if (!constant) graph_.inputs.push_back(values);
    operands_.push_back(constant
                            ? builder_.constant(values)
                            : graph_.module.add_parameter(cat("input_", operands_.size()), {dtype, shape}));
  }

  Value activated(Value x) {
    const auto with = [&](Fn fn, Value operand, double number) {
      return builder_.apply(fn, {operand, builder_.scalar(x.dtype(), number)});
    };
    using enum Ending::Activation;
    switch (case_.epilogue.activation) {
      case kNone:
        break;
      case kRelu:
        return with(Fn::kMax, x, 0);
      case kClip:
        return with(Fn::kMin, with(Fn::kMax, x, -0.5), 1.5);
      case kLeakyRelu:
        return builder_.apply(Fn::kWhere, {with(Fn::kLess, x, 0), with(Fn::kMul, x, 0.125), x});
      case kSigmoid:
        return builder_.apply(Fn::kSigmoid, {x});
      case kSilu:
        return builder_.apply(Fn::kMul, {x, builder_.apply(Fn::kSigmoid, {x})});
    }
    return x;
  }

  Value gated(Value x) {
    const int64_t axis = x.rank();
    const Value pairs = builder_.reshape(x, joined(axes_of(x.shape(), 0, axis - 1), {case_.filters / 2, 2}));
    return builder_.apply(Fn::kMul, {builder_.slice(pairs, axis, 0, 1), builder_.slice(pairs, axis, 1, 1)});
  }

  Op product(const Sums& sums) {
    if (!case_.ends.empty()) return grouped_product(sums);
    const Shape instances = case_.instances == 1 ? Shape() : Shape{case_.instances};
    const Dim rows = size(case_.batch);
    const Dim depth = case_.constant_weights ? case_.channels : size(case_.channels);
    add_operand(case_.dtype, joined(instances, {rows, depth}));
    result_ = joined(instances, {rows, case_.filters});
    if (case_.bits > 0) return packed_product(sums);
    add_operand(
        case_.dtype,
        joined(instances, case_.transposed ? Shape{case_.filters, depth} : Shape{depth, case_.filters}),
        case_.constant_weights, 3 / std::sqrt(case_.channels + 1));
    return op::MatMul{case_.transposed, sums};
  }

  // Each weight is exact in a half type.
  Op packed_product(const Sums& sums) {
    const Extents blocks = {case_.filters, case_.channels / case_.block};
    const Tensor codes =
        test::seeded(DType::kU8, {case_.filters, case_.channels * case_.bits / 8}, 1, 0, 255);
    const Tensor scales = test::seeded(DType::kI8, blocks, 2, -4, 4).converted(case_.dtype);
    const Tensor zeros =
        test::seeded(DType::kU8, case_.epilogue.bias ? blocks : Extents(), 3, 0, (1 << case_.bits) - 1);
    for (int64_t i = 0; i < scales.count(); ++i)
      scales.set_float(i, std::exp2(scales.float_at(i) - 6.0 - case_.bits));
    operands_.push_back(
        builder_
            .add_instruction(op::Dequantize{case_.bits, case_.block, case_.dtype},
                             {builder_.constant(codes), builder_.constant(scales), builder_.constant(zeros)})
            .result());
    return op::MatMul{true, sums};
  }

  Op grouped_product(const Sums& sums) {
    const Dim rows = size(case_.batch);
    const int64_t groups = std::ssize(case_.ends);
    add_operand(case_.dtype, {rows, case_.channels});
    add_operand(case_.dtype, {groups, case_.filters, case_.channels}, case_.constant_weights,
                3 / std::sqrt(case_.channels + 1));
    graph_.inputs.push_back(Tensor::from_ints(DType::kI64, {groups}, case_.ends));
    operands_.push_back(graph_.module.add_parameter("ends", {DType::kI64, {groups}}));
    result_ = {rows, case_.filters};
    return op::GroupedMatMul{sums};
  }

  Op convolution(const Sums& sums) {
    Window window;
    Shape x = {size(case_.batch)};
    Shape weights = {case_.groups * case_.filters};
    int64_t depth = case_.channels;
    for (const Case::Axis& axis : case_.axes) {
      x.push_back(x.size() == 1 && axis.output >= axis.input ? size(axis.input, 1) : axis.input);
      weights.emplace_back(axis.taps);
      depth *= axis.taps;
      window.strides.push_back(axis.stride);
      window.dilations.push_back(axis.dilation);
      window.pads.emplace_back(axis.pad);
      window.output.push_back(x.back() + (axis.output - axis.input));
    }
    add_operand(case_.dtype, joined(x, {case_.groups * case_.channels}));
    add_operand(case_.dtype, joined(weights, {case_.channels}), case_.constant_weights,
                3 / std::sqrt(depth + 1));
    result_ = joined(joined({x[0]}, window.output), {weights[0]});
    return op::Conv{window, case_.groups, case_.transposed, sums, case_.fill};
  }

  const Case& case_;
  Graph graph_;
  Builder builder_{graph_.module};
  SizeValues values_;
  Values operands_;
  Shape result_;
};

}  // namespace

double Case::multiplications() const {
  double count = instances * batch * groups * channels * filters;
  for (const Axis& axis : axes) count *= axis.output * axis.taps;
  return count;
}

Module Case::module() const { return GraphWriter(*this).write().module; }
test::Tensors Case::inputs() const { return GraphWriter(*this).write().inputs; }

double Case::tolerance() const {
  if (dtype == DType::kF64) return 1e-13;
  if (dtype == DType::kF8) return 1e-5;
  if (dtype == DType::kF32) return tf32 ? 3e-3 : 1e-5;
  return epilogue.widen ? 5e-5 : dtype == DType::kF16 ? 1e-3 : 8e-3;
}

std::vector<std::string> Case::candidates(const std::string& solver, const Compiler& compiler,
                                          const Device* device) const {
  return candidates_for(module(), solver, machine_of(compiler, device, {.tf32 = tf32}));
}

std::vector<std::string> candidates_for(Module module, const std::string& solver, const Machine& machine) {
  fuse(module, GpuCosts(machine.architecture));
  Stage stage = {std::move(module)};
  stage.host_sizes = stage.module.input_sizes;
  const std::vector<Solver> solvers = all_solvers();
  std::vector<std::string> names;
  for (const Candidate& candidate : std::ranges::find(solvers, solver, &Solver::name)
                                        ->candidates(find_problems(stage, false).at(0), machine)) {
    names.push_back(candidate.variant.empty() ? solver : solver + ':' + candidate.variant);
  }
  return names;
}

std::string expect_right(const Case& problem, const std::shared_ptr<Device>& device, CompileOptions options) {
  options.tf32 = problem.tf32;
  const Graph graph = GraphWriter(problem).write();
  const std::shared_ptr<const Executable> program =
      make_target(device)->compile(graph.module.clone(), options);
  EXPECT_TRUE(test::same_tensors(program->make_context()->run(graph.inputs),
                                 test::run(graph.module, graph.inputs), problem.tolerance()))
      << solver_of(*program) << " on\n"
      << to_text(graph.module, {.most_elements = 0});
  return solver_of(*program);
}

std::string missing_library(const std::string& solver) {
  const std::vector<Solver> solvers = all_solvers();
  const auto& load = std::ranges::find(solvers, solver, &Solver::name)->library_version;
  try {
    if (load) load();
  } catch (const DeviceError& error) {
    return error.what();
  }
  return "";
}

std::string solver_of(const Executable& program) {
  std::string solver;
  for (const StepInfo& step : program.steps()) {
    if (!step.solver.empty()) solver = step.solver;
  }
  return solver;
}

}  // namespace dg::gpu
