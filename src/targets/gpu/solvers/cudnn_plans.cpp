#include "targets/gpu/solvers/cudnn_plans.hpp"

#include <optional>

#include "base/error.hpp"
#include "targets/gpu/solvers/vendor.hpp"

namespace dg::gpu::cudnn {
namespace {

using enum Attribute;

std::optional<Descriptor> try_plan(void* handle, const Descriptor& config) {
  try {
    Descriptor plan =
        Descriptor(Kind::kPlan).set(kPlanHandle, Type::kHandle, handle).set(kPlanConfig, {config}).finalize();
    return plan.number(kPlanWorkspace) <= kVendorWorkspaceBytes ? std::optional(plan) : std::nullopt;
  } catch (const DeviceError&) {
    // The heuristics also list engines that turn out not to take the graph.
    return std::nullopt;
  }
}

}  // namespace

Descriptor start_tensor(int64_t id, DType dtype, const Extents& extents, const Extents& strides) {
  const int type = dtype == DType::kF32 ? kFloat : dtype == DType::kF16 ? kHalf : kBfloat16;
  return Descriptor(Kind::kTensor)
      .set(kTensorType, Type::kDataType, type)
      .set(kTensorExtents, Type::kInt64, extents)
      .set(kTensorStrides, Type::kInt64, strides)
      .set(kTensorId, Type::kInt64, id)
      .set(kTensorAlignment, Type::kInt64, int64_t{16});
}

Descriptor find_plan(void* handle, const std::vector<Descriptor>& operations,
                     const std::function<bool(const Descriptor& engine)>& is_acceptable, int rank) {
  constexpr int64_t kMostConfigs = 64;
  Descriptor graph(Kind::kGraph);
  graph.set(kGraphHandle, Type::kHandle, handle).set(kGraphOperations, operations).finalize();
  for (const int mode : {kQuickHeuristics, kFallbackHeuristics}) {
    Descriptor heuristics(Kind::kHeuristics);
    heuristics.set(kHeuristicsGraph, {graph}).set(kHeuristicsMode, Type::kHeuristicsMode, mode).finalize();
    std::vector<Descriptor> plans;
    for (const Descriptor& config : heuristics.parts(kHeuristicsResults, Kind::kEngineConfig, kMostConfigs)) {
      if (std::ssize(plans) > rank || !is_acceptable(config.parts(kConfigEngine, Kind::kEngine, 1).at(0)))
        continue;
      if (const std::optional<Descriptor> plan = try_plan(handle, config)) plans.push_back(*plan);
    }
    if (!plans.empty()) return plans.back();
  }
  throw DeviceError() << "cuDNN has no engine for these sizes";
}

Descriptor variant_pack(const std::vector<std::pair<int64_t, void*>>& tensors, void* workspace) {
  Extents ids;
  std::vector<void*> pointers;
  for (const auto& [id, pointer] : tensors) {
    if (pointer == nullptr) continue;
    ids.push_back(id);
    pointers.push_back(pointer);
  }
  return Descriptor(Kind::kVariantPack)
      .set(kPackIds, Type::kInt64, ids)
      .set(kPackPointers, Type::kPointer, pointers)
      .set(kPackWorkspace, Type::kPointer, workspace)
      .finalize();
}

}  // namespace dg::gpu::cudnn
