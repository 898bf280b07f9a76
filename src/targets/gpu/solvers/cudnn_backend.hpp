#pragma once

#include <cstdint>
#include <memory>
#include <vector>

// The part of cuDNN 9's backend interface that is used here, so that building needs no CUDA toolkit. The
// numbers are those of its enumerations. Failures are DeviceErrors.
namespace dg::gpu::cudnn {

// clang-format off
enum class Kind : int {
  kPointwise = 0, kConvolution = 1, kEngine = 2, kEngineConfig = 3, kHeuristics = 4, kPlan = 5,
  kConvolutionOperation = 10, kPointwiseOperation = 13, kGraph = 15, kVariantPack = 16, kTensor = 17,
  kAttentionOperation = 41,
};

enum class Type : int {
  kHandle = 0, kDataType = 1, kBoolean = 2, kInt64 = 3, kFloat = 4, kPointer = 6, kConvolutionMode = 7,
  kHeuristicsMode = 8, kNanPropagation = 10, kNumericalNote = 11, kPointwiseMode = 14, kDescriptor = 15,
  kBehaviorNote = 19,
};

enum class Attribute : int {
  kPointwiseMode = 0, kPointwisePrecision, kPointwiseNanPropagation,
  kConvolutionPrecision = 100, kConvolutionMode, kDilations, kFilterStrides, kPostPaddings, kPrePaddings, kSpatialRank,
  kHeuristicsMode = 200, kHeuristicsGraph, kHeuristicsResults,
  kConfigEngine = 300,
  kPlanHandle = 400, kPlanConfig, kPlanWorkspace,
  kForwardAlpha = 700, kForwardBeta, kForwardConvolution, kForwardWeights, kForwardX, kForwardY,
  kOperationPointwise = 750, kOperationX, kOperationB, kOperationY,
  kGraphHandle = 800, kGraphOperations,
  kTensorAlignment = 900, kTensorType, kTensorExtents, kTensorStrides, kTensorId = 906, kTensorIsVirtual,
  kTensorIsByValue,
  kPackIds = 1000, kPackPointers, kPackWorkspace = 1003,
  kEngineNumericalNotes = 1303, kEngineBehaviorNotes = 1305,
  kAttentionQ = 2800, kAttentionK, kAttentionV, kAttentionResult, kAttentionScale = 2805,
};

inline constexpr int kFloat = 0, kHalf = 2, kBfloat16 = 9;
inline constexpr int kAdd = 0, kRelu = 100, kSigmoid = 102, kSwish = 106;
inline constexpr int kCrossCorrelation = 1, kPropagateNan = 1;
inline constexpr int kFallbackHeuristics = 2, kQuickHeuristics = 3;
inline constexpr int kTensorCore = 0, kNarrowsInputs = 1, kNarrowsSums = 2, kFft = 3, kNondeterministic = 4;
inline constexpr int kCompilesAtRunTime = 0;
// clang-format on

// Copies share it. It keeps alive the descriptors that it was given.
class Descriptor {
 public:
  explicit Descriptor(Kind kind);

  template <class T>
  Descriptor& set(Attribute attribute, Type type, T value) {
    return set_values(attribute, type, 1, &value);
  }
  template <class T>
  Descriptor& set(Attribute attribute, Type type, const std::vector<T>& values) {
    return set_values(attribute, type, values.size(), values.data());
  }
  Descriptor& set(Attribute attribute, const std::vector<Descriptor>& parts);
  Descriptor& finalize();

  int64_t number(Attribute attribute) const;
  std::vector<int> notes(Attribute attribute, Type type) const;
  std::vector<Descriptor> parts(Attribute attribute, Kind kind, int64_t most) const;
  void* get() const { return object_.get(); }

 private:
  Descriptor& set_values(Attribute attribute, Type type, size_t count, const void* values);

  std::vector<Descriptor> parts_;
  std::shared_ptr<void> object_;
};

size_t version();
// Of the current device, which has that ordinal. Like the library, it is never released.
void* handle(int ordinal);
void execute(void* handle, void* stream, const Descriptor& plan, const Descriptor& variant_pack);

}  // namespace dg::gpu::cudnn
