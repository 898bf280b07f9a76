#include <algorithm>

#include "base/text.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/cudnn_plans.hpp"
#include "targets/gpu/solvers/vendor.hpp"

namespace dg::gpu {
namespace {

using cudnn::Descriptor;
using cudnn::Kind;
using cudnn::Type;
using enum cudnn::Attribute;

// Tensors from kFirstVirtual on lie between fused operations, and have no memory.
enum TensorId : int64_t { kX = 1, kWeights, kResult, kBias, kResidual, kFirstVirtual };

// `extents` are channels-last; cuDNN wants them in the order [batch, channels, spatial...].
Descriptor make_tensor(int64_t id, DType dtype, Extents extents) {
  Extents strides = strides_of(extents);
  for (Extents* list : {&extents, &strides}) std::rotate(list->begin() + 1, list->end() - 1, list->end());
  return cudnn::start_tensor(id, dtype, extents, strides)
      .set(kTensorIsVirtual, Type::kBoolean, id >= kFirstVirtual)
      .finalize();
}

// The convolution and its epilogue, as operations that each feed the next.
class GraphWriter {
 public:
  GraphWriter(Problem problem, const SizeValues& sizes) : problem_(std::move(problem)), sizes_(sizes) {
    if (problem_.axes.size() == 1) problem_.axes.insert(problem_.axes.begin(), {1, 1, 1});
  }

  std::vector<Descriptor> write() {
    const Epilogue& epilogue = problem_.epilogue;
    const Extents result =
        extents(problem_.batch, &Problem::Axis::output, problem_.groups * problem_.filters);
    Extents bias(result.size(), 1);
    bias.back() = result.back();
    // In the order in which cuDNN's precompiled engines have them.
    std::vector<std::pair<int, std::optional<Descriptor>>> steps;
    if (epilogue.residual)
      steps.emplace_back(cudnn::kAdd, make_tensor(kResidual, problem_.result_dtype(), result));
    if (problem_.bias_source)
      steps.emplace_back(cudnn::kAdd, make_tensor(kBias, problem_.result_dtype(), bias));
    if (epilogue.activation != Epilogue::Activation::kNone)
      steps.emplace_back(activation_mode(), std::nullopt);

    std::vector<Descriptor> links;
    while (links.size() < steps.size())
      links.push_back(make_tensor(kFirstVirtual + std::ssize(links), DType::kF32, result));
    links.push_back(make_tensor(kResult, problem_.result_dtype(), result));
    std::vector<Descriptor> operations = {convolve(links[0])};
    for (size_t i = 0; i < steps.size(); ++i) {
      operations.push_back(pointwise(steps[i].first, links[i], steps[i].second, links[i + 1]));
    }
    return operations;
  }

 private:
  Extents extents(const Dim& first, Dim Problem::Axis::* spatial, const Dim& last) const {
    Shape shape = {first};
    for (const Problem::Axis& axis : problem_.axes) shape.push_back(axis.*spatial);
    shape.push_back(last);
    return sizes_.evaluate(shape);
  }

  int activation_mode() const {
    const Epilogue::Activation activation = *problem_.epilogue.activation;
    if (activation == Epilogue::Activation::kRelu) return cudnn::kRelu;
    return activation == Epilogue::Activation::kSigmoid ? cudnn::kSigmoid : cudnn::kSwish;
  }

  Descriptor window() const {
    Extents strides, dilations, before, after;
    for (const Problem::Axis& axis : problem_.axes) {
      const int64_t pad = sizes_.evaluate(axis.pad);
      const int64_t least = sizes_.evaluate((axis.output - 1) * axis.stride +
                                            (axis.taps - 1) * axis.dilation + 1 - axis.input) -
                            pad;
      strides.push_back(axis.stride);
      dilations.push_back(axis.dilation);
      before.push_back(pad);
      // Most engines want the same padding on both sides.
      after.push_back(std::clamp(pad, least, least + axis.stride - 1));
    }
    return Descriptor(Kind::kConvolution)
        .set(kConvolutionPrecision, Type::kDataType, cudnn::kFloat)
        .set(kConvolutionMode, Type::kConvolutionMode, cudnn::kCrossCorrelation)
        .set(kSpatialRank, Type::kInt64, static_cast<int64_t>(strides.size()))
        .set(kDilations, Type::kInt64, dilations)
        .set(kFilterStrides, Type::kInt64, strides)
        .set(kPrePaddings, Type::kInt64, before)
        .set(kPostPaddings, Type::kInt64, after)
        .finalize();
  }

  Descriptor convolve(const Descriptor& result) const {
    const Extents x = extents(problem_.batch, &Problem::Axis::input, problem_.groups * problem_.channels);
    const Extents weights =
        extents(problem_.groups * problem_.filters, &Problem::Axis::taps, problem_.channels);
    return Descriptor(Kind::kConvolutionOperation)
        .set(kForwardX, {make_tensor(kX, problem_.dtype, x)})
        .set(kForwardWeights, {make_tensor(kWeights, problem_.dtype, weights)})
        .set(kForwardY, {result})
        .set(kForwardConvolution, {window()})
        .set(kForwardAlpha, Type::kFloat, 1.0F)
        .set(kForwardBeta, Type::kFloat, 0.0F)
        .finalize();
  }

  static Descriptor pointwise(int mode, const Descriptor& x, const std::optional<Descriptor>& other,
                              const Descriptor& result) {
    Descriptor function(Kind::kPointwise);
    function.set(kPointwiseMode, Type::kPointwiseMode, mode)
        .set(kPointwisePrecision, Type::kDataType, cudnn::kFloat);
    if (mode == cudnn::kRelu)
      function.set(kPointwiseNanPropagation, Type::kNanPropagation, cudnn::kPropagateNan);
    Descriptor operation(Kind::kPointwiseOperation);
    operation.set(kOperationPointwise, {function.finalize()})
        .set(kOperationX, {x})
        .set(kOperationY, {result});
    if (other) operation.set(kOperationB, {*other});
    return operation.finalize();
  }

  Problem problem_;
  const SizeValues& sizes_;
};

// An engine that is compiled at run time would add about a second to every start.
bool is_acceptable(bool exact_f32, const Descriptor& engine) {
  const auto loses_precision = [&](int note) {
    return note == cudnn::kNarrowsInputs || note == cudnn::kNarrowsSums || note == cudnn::kFft ||
           note == cudnn::kNondeterministic || (note == cudnn::kTensorCore && exact_f32);
  };
  return std::ranges::none_of(engine.notes(kEngineNumericalNotes, Type::kNumericalNote), loses_precision) &&
         std::ranges::count(engine.notes(kEngineBehaviorNotes, Type::kBehaviorNote),
                            cudnn::kCompilesAtRunTime) == 0;
}

VendorCall prepare_convolution(const Problem& problem, const SizeValues& sizes, const Device& device,
                               bool tf32, int rank) {
  void* handle = cudnn::handle(device.info().ordinal);
  const Descriptor plan =
      cudnn::find_plan(handle, GraphWriter(problem, sizes).write(),
                       std::bind_front(is_acceptable, problem.dtype == DType::kF32 && !tf32), rank);
  return [handle, plan](void* stream, const VendorAddresses& at) {
    cudnn::execute(handle, stream, plan,
                   cudnn::variant_pack({{kX, at.x},
                                        {kWeights, at.weights},
                                        {kResult, at.result},
                                        {kBias, at.bias},
                                        {kResidual, at.residual}},
                                       at.workspace));
  };
}

std::vector<Candidate> propose_convolution(const Problem& problem, const Machine& machine) {
  const auto pads = [](const Problem::Axis& axis) { return axis.pad.interval().min >= 0; };
  const bool takes = !problem.axes.empty() && problem.axes.size() <= 3 && !problem.transposed &&
                     std::ranges::all_of(problem.axes, pads) && problem.x.at.offset == 0 &&
                     problem.x.at.row_step == problem.groups * problem.channels;
  return takes ? propose_vendor_calls(problem, machine, prepare_convolution) : std::vector<Candidate>();
}

}  // namespace

Solver cudnn_solver() {
  return {"cudnn", propose_convolution, [] { return cat(cudnn::version()); }, propose_cudnn_attention};
}

}  // namespace dg::gpu
