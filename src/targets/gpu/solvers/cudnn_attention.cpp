#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "ir/known_values.hpp"
#include "ir/ops/attention.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/cudnn_plans.hpp"
#include "targets/gpu/solvers/vendor.hpp"

// cuDNN's scaled dot-product attention. It treats rows as Zeroed::kMasked does.
namespace dg::gpu {
namespace {

// The constant by which the sub-module multiplies the products, or NaN if it does anything else.
double score_scale(const Module& scores) {
  double scale = 1;
  for (Value value = op::without_reshapes(scores.outputs[0]); value != scores.parameters[0];) {
    const auto* step = value.as<op::Pointwise>();
    if (step == nullptr || (step->fn != Fn::kMul && step->fn != Fn::kDiv)) return NAN;
    const size_t side = step->fn == Fn::kMul && uniform_value(value.input(0)) ? 0 : 1;
    const double factor = uniform_value(value.input(side)).value_or(NAN);
    scale = step->fn == Fn::kMul ? scale * factor : scale / factor;
    value = op::without_reshapes(value.input(1 - side));
  }
  return scale;
}

// The extents and strides of q, k, v and the result, each over [batch, heads, rows, width].
using HeadLayouts = std::vector<std::pair<Extents, Extents>>;

std::optional<HeadLayouts> head_layouts(const Problem& problem) {
  constexpr int64_t kVector = 8;
  const Problem::Attention& attention = *problem.attention;
  const std::array<std::tuple<Matrices, Dim, Dim>, 4> tensors = {
      {{problem.x.at, problem.batch, problem.channels},
       {attention.k.at, attention.keys, problem.channels},
       {attention.v.at, attention.keys, problem.filters},
       {attention.result, problem.batch, problem.filters}}};
  Dim heads = problem.instances;
  for (const auto& [at, rows, width] : tensors) {
    if (at.batch.size() == 2) heads = at.batch[1].count;
  }
  HeadLayouts layouts;
  for (const auto& [at, rows, width] : tensors) {
    const bool has_two_axes = at.batch.size() < 2 || (at.batch.size() == 2 && at.batch[1].count == heads);
    if (!has_two_axes || at.alignment(kVector) != kVector || vector_width(width, kVector) != kVector)
      return std::nullopt;
    const Strides batch = at.batch.empty() ? Strides{{1, rows * at.row_step}} : at.batch;
    const Extents strides =
        problem.typical.evaluate(Shape{offset_along(batch, heads), batch.back().step, at.row_step, 1});
    if (std::ranges::min(strides) < 1) return std::nullopt;
    layouts.emplace_back(
        problem.typical.evaluate(Shape{floor_div(problem.instances, heads), heads, rows, width}), strides);
  }
  return layouts;
}

enum AttentionTensor : int64_t { kQueriesId = 1, kKeysId, kValuesId, kAttendedId, kScaleId };

cudnn::Descriptor plan_attention(void* handle, DType dtype, const HeadLayouts& layouts, int rank) {
  using enum cudnn::Attribute;
  constexpr size_t kFirstVersion = 91301;
  if (cudnn::version() < kFirstVersion) throw DeviceError() << "attention needs cuDNN 9.13.1 or later";
  const auto tensor = [&](AttentionTensor id) {
    const auto& [extents, strides] = layouts[id - kQueriesId];
    return cudnn::start_tensor(id, dtype, extents, strides).finalize();
  };
  const Extents ones(4, 1);
  cudnn::Descriptor scale = cudnn::start_tensor(kScaleId, DType::kF32, ones, ones);
  cudnn::Descriptor operation(cudnn::Kind::kAttentionOperation);
  operation.set(kAttentionQ, {tensor(kQueriesId)})
      .set(kAttentionK, {tensor(kKeysId)})
      .set(kAttentionV, {tensor(kValuesId)})
      .set(kAttentionResult, {tensor(kAttendedId)})
      .set(kAttentionScale, {scale.set(kTensorIsByValue, cudnn::Type::kBoolean, true).finalize()});
  const auto is_exact = [](const cudnn::Descriptor& engine) {
    return std::ranges::none_of(
        engine.notes(kEngineNumericalNotes, cudnn::Type::kNumericalNote),
        [](int note) { return note == cudnn::kNarrowsSums || note == cudnn::kNondeterministic; });
  };
  return cudnn::find_plan(handle, {operation.finalize()}, is_exact, rank);
}

VendorCall prepare_attention(const HeadLayouts& layouts, float scale, DType dtype, const Device& device,
                             int rank) {
  // Making a plan compiles its kernel, so like layers share one.
  static std::map<std::tuple<int, DType, HeadLayouts, int>, std::weak_ptr<cudnn::Descriptor>> plans;
  std::erase_if(plans, [](const auto& entry) { return entry.second.expired(); });
  void* handle = cudnn::handle(device.info().ordinal);
  std::weak_ptr<cudnn::Descriptor>& known = plans[{device.info().ordinal, dtype, layouts, rank}];
  std::shared_ptr<cudnn::Descriptor> plan = known.lock();
  if (!plan) known = plan = std::make_shared<cudnn::Descriptor>(plan_attention(handle, dtype, layouts, rank));
  return [handle, plan, scale](void* stream, const VendorAddresses& at) {
    alignas(16) float by_value = scale;
    cudnn::execute(handle, stream, *plan,
                   cudnn::variant_pack({{kQueriesId, at.x},
                                        {kKeysId, at.weights},
                                        {kValuesId, at.values},
                                        {kAttendedId, at.result},
                                        {kScaleId, &by_value}},
                                       at.workspace));
  };
}

}  // namespace

std::vector<Candidate> propose_cudnn_attention(const Problem& problem, const Machine& machine) {
  const auto [zeroed, widen] = *problem.instruction->as<op::Attention>();
  // Every new size would compile a kernel in the middle of a run.
  const bool has_fixed_sizes = used_symbols(*problem.fusion).empty();
  if (!has_fixed_sizes || !is_half(problem.dtype) || widen || zeroed == op::Attention::Zeroed::kUndefined ||
      problem.sums() == 0 || problem.attention->keys.constant() < 2 || !problem.has_small_offsets()) {
    return {};
  }
  const auto scale = static_cast<float>(score_scale(problem.instruction->modules[0]));
  const std::optional<HeadLayouts> layouts = head_layouts(problem);
  if (!layouts || !std::isnormal(scale) || scale < 0) return {};

  std::vector<Candidate> candidates =
      propose_vendor_calls(problem, machine,
                           [layouts = *layouts, scale](const Problem& given, const SizeValues&,
                                                       const Device& device, bool, int rank) {
                             return prepare_attention(layouts, scale, given.dtype, device, rank);
                           });
  if (zeroed == op::Attention::Zeroed::kMasked) return candidates;
  for (Candidate& candidate : candidates) {
    candidate.lower = [call_library = std::move(candidate.lower)](const Site& site) {
      call_library(site);
      unzero_masked_rows(site);
    };
  }
  return candidates;
}

}  // namespace dg::gpu
