#include <gtest/gtest.h>

#include <cstddef>

#include "targets/gpu/device/vendor/driver_constants.hpp"
#include "targets/gpu/devices/cuda/driver_types.hpp"
#include "targets/gpu/solvers/cublas_constants.hpp"
#include "targets/gpu/solvers/cudnn_backend.hpp"

#if __has_include(<cuda.h>)
#include <cuda.h>
#endif
// Both libraries' headers include the CUDA runtime's.
#if __has_include(<cublasLt.h>) && __has_include(<crt/host_defines.h>)
#include <cublasLt.h>
#endif
#if __has_include(<cudnn_graph.h>) && __has_include(<crt/host_defines.h>)
#include <cudnn_graph.h>
#endif

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#define EXPECT_SAME(ours, theirs) EXPECT_EQ(static_cast<int64_t>(ours), static_cast<int64_t>(theirs))

// Holds the numbers that the device and the solvers declare themselves against NVIDIA's headers.
namespace dg::gpu {
namespace cuda {
namespace {

TEST(Constants, AreTheCudaDrivers) {
#if defined(CUDA_VERSION) && CUDA_VERSION >= 12000
  EXPECT_SAME(kProgrammaticStreamSerialization, CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
  EXPECT_SAME(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_SAME(offsetof(LaunchAttribute, value), offsetof(CUlaunchAttribute, value));
  EXPECT_SAME(sizeof(LaunchConfig), sizeof(CUlaunchConfig));
  EXPECT_SAME(offsetof(LaunchConfig, blocks), offsetof(CUlaunchConfig, gridDimX));
  EXPECT_SAME(offsetof(LaunchConfig, threads), offsetof(CUlaunchConfig, blockDimX));
  EXPECT_SAME(offsetof(LaunchConfig, shared_bytes), offsetof(CUlaunchConfig, sharedMemBytes));
  EXPECT_SAME(offsetof(LaunchConfig, stream), offsetof(CUlaunchConfig, hStream));
  EXPECT_SAME(offsetof(LaunchConfig, attributes), offsetof(CUlaunchConfig, attrs));
  EXPECT_SAME(offsetof(LaunchConfig, attribute_count), offsetof(CUlaunchConfig, numAttrs));
  EXPECT_SAME(kNotReady, CUDA_ERROR_NOT_READY);
  EXPECT_SAME(sizeof(KernelNode), sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
  EXPECT_SAME(offsetof(KernelNode, shared_bytes), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, sharedMemBytes));
  EXPECT_SAME(offsetof(KernelNode, arguments), offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
#if CUDA_VERSION >= 12040
  EXPECT_SAME(kConditionalNode, CU_GRAPH_NODE_TYPE_CONDITIONAL);
  EXPECT_SAME(kWhile, CU_GRAPH_COND_TYPE_WHILE);
  EXPECT_SAME(sizeof(ConditionalNode), sizeof(CUgraphNodeParams));
  EXPECT_SAME(offsetof(ConditionalNode, condition), offsetof(CUgraphNodeParams, conditional.handle));
  EXPECT_SAME(offsetof(ConditionalNode, bodies), offsetof(CUgraphNodeParams, conditional.phGraph_out));
  EXPECT_SAME(offsetof(ConditionalNode, context), offsetof(CUgraphNodeParams, conditional.ctx));
#endif
  EXPECT_SAME(kNotInterleaved, CU_TENSOR_MAP_INTERLEAVE_NONE);
  EXPECT_SAME(tile_swizzle(32), CU_TENSOR_MAP_SWIZZLE_32B);
  EXPECT_SAME(tile_swizzle(64), CU_TENSOR_MAP_SWIZZLE_64B);
  EXPECT_SAME(tile_swizzle(128), CU_TENSOR_MAP_SWIZZLE_128B);
  EXPECT_SAME(kPromote256Bytes, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_SAME(kFillWithZeros, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  EXPECT_SAME(tile_element_type(1), CU_TENSOR_MAP_DATA_TYPE_UINT8);
  EXPECT_SAME(tile_element_type(2), CU_TENSOR_MAP_DATA_TYPE_UINT16);
  EXPECT_SAME(tile_element_type(4), CU_TENSOR_MAP_DATA_TYPE_UINT32);
#else
  GTEST_SKIP() << "the build found no cuda.h of CUDA 12 or later";
#endif
}

}  // namespace
}  // namespace cuda

namespace cublaslt {
namespace {

TEST(Constants, AreCublasLts) {
#ifdef CUBLAS_VER_MAJOR
  EXPECT_SAME(kCompute32F, CUBLAS_COMPUTE_32F);
  EXPECT_SAME(kCompute32FAsTf32, CUBLAS_COMPUTE_32F_FAST_TF32);
  EXPECT_SAME(kTransposeA, CUBLASLT_MATMUL_DESC_TRANSA);
  EXPECT_SAME(kEpilogue, CUBLASLT_MATMUL_DESC_EPILOGUE);
  EXPECT_SAME(kBiasPointer, CUBLASLT_MATMUL_DESC_BIAS_POINTER);
  EXPECT_SAME(kBatchCount, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT);
  EXPECT_SAME(kBatchStride, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  EXPECT_SAME(kMostWorkspace, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  EXPECT_SAME(kReductionSchemes, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK);
  EXPECT_SAME(kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT);
  EXPECT_SAME(kWithRelu, CUBLASLT_EPILOGUE_RELU);
  EXPECT_SAME(kWithBias, CUBLASLT_EPILOGUE_BIAS);
  EXPECT_SAME(kReduceInComputeType, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
  EXPECT_SAME(kWithRelu | kWithBias, CUBLASLT_EPILOGUE_RELU_BIAS);
  EXPECT_SAME(kTransposed, CUBLAS_OP_T);
  EXPECT_SAME(data_type(DType::kF32), CUDA_R_32F);
  EXPECT_SAME(data_type(DType::kF16), CUDA_R_16F);
  EXPECT_SAME(data_type(DType::kBF16), CUDA_R_16BF);
  EXPECT_SAME(sizeof(Heuristic), sizeof(cublasLtMatmulHeuristicResult_t));
  EXPECT_SAME(offsetof(Heuristic, algorithm), offsetof(cublasLtMatmulHeuristicResult_t, algo));
  EXPECT_SAME(sizeof(Heuristic::algorithm), sizeof(cublasLtMatmulAlgo_t));
#else
  GTEST_SKIP() << "the build found no cublasLt.h";
#endif
}

}  // namespace
}  // namespace cublaslt

namespace cudnn {
namespace {

TEST(Constants, AreCudnns) {
#ifdef CUDNN_MAJOR
  EXPECT_SAME(Kind::kPointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
  EXPECT_SAME(Kind::kConvolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR);
  EXPECT_SAME(Kind::kEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  EXPECT_SAME(Kind::kEngineConfig, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR);
  EXPECT_SAME(Kind::kHeuristics, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  EXPECT_SAME(Kind::kPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  EXPECT_SAME(Kind::kConvolutionOperation, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR);
  EXPECT_SAME(Kind::kPointwiseOperation, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
  EXPECT_SAME(Kind::kGraph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  EXPECT_SAME(Kind::kVariantPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  EXPECT_SAME(Kind::kTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR);

  EXPECT_SAME(Type::kHandle, CUDNN_TYPE_HANDLE);
  EXPECT_SAME(Type::kDataType, CUDNN_TYPE_DATA_TYPE);
  EXPECT_SAME(Type::kBoolean, CUDNN_TYPE_BOOLEAN);
  EXPECT_SAME(Type::kInt64, CUDNN_TYPE_INT64);
  EXPECT_SAME(Type::kFloat, CUDNN_TYPE_FLOAT);
  EXPECT_SAME(Type::kPointer, CUDNN_TYPE_VOID_PTR);
  EXPECT_SAME(Type::kConvolutionMode, CUDNN_TYPE_CONVOLUTION_MODE);
  EXPECT_SAME(Type::kHeuristicsMode, CUDNN_TYPE_HEUR_MODE);
  EXPECT_SAME(Type::kNanPropagation, CUDNN_TYPE_NAN_PROPOGATION);
  EXPECT_SAME(Type::kNumericalNote, CUDNN_TYPE_NUMERICAL_NOTE);
  EXPECT_SAME(Type::kPointwiseMode, CUDNN_TYPE_POINTWISE_MODE);
  EXPECT_SAME(Type::kDescriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR);
  EXPECT_SAME(Type::kBehaviorNote, CUDNN_TYPE_BEHAVIOR_NOTE);

  using enum Attribute;
  EXPECT_SAME(kPointwiseMode, CUDNN_ATTR_POINTWISE_MODE);
  EXPECT_SAME(kPointwisePrecision, CUDNN_ATTR_POINTWISE_MATH_PREC);
  EXPECT_SAME(kPointwiseNanPropagation, CUDNN_ATTR_POINTWISE_NAN_PROPAGATION);
  EXPECT_SAME(kConvolutionPrecision, CUDNN_ATTR_CONVOLUTION_COMP_TYPE);
  EXPECT_SAME(kConvolutionMode, CUDNN_ATTR_CONVOLUTION_CONV_MODE);
  EXPECT_SAME(kDilations, CUDNN_ATTR_CONVOLUTION_DILATIONS);
  EXPECT_SAME(kFilterStrides, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES);
  EXPECT_SAME(kPostPaddings, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS);
  EXPECT_SAME(kPrePaddings, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS);
  EXPECT_SAME(kSpatialRank, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS);
  EXPECT_SAME(kHeuristicsMode, CUDNN_ATTR_ENGINEHEUR_MODE);
  EXPECT_SAME(kHeuristicsGraph, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  EXPECT_SAME(kHeuristicsResults, CUDNN_ATTR_ENGINEHEUR_RESULTS);
  EXPECT_SAME(kConfigEngine, CUDNN_ATTR_ENGINECFG_ENGINE);
  EXPECT_SAME(kPlanHandle, CUDNN_ATTR_EXECUTION_PLAN_HANDLE);
  EXPECT_SAME(kPlanConfig, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG);
  EXPECT_SAME(kPlanWorkspace, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
  EXPECT_SAME(kForwardAlpha, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA);
  EXPECT_SAME(kForwardBeta, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA);
  EXPECT_SAME(kForwardConvolution, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC);
  EXPECT_SAME(kForwardWeights, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W);
  EXPECT_SAME(kForwardX, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X);
  EXPECT_SAME(kForwardY, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y);
  EXPECT_SAME(kOperationPointwise, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
  EXPECT_SAME(kOperationX, CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
  EXPECT_SAME(kOperationB, CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
  EXPECT_SAME(kOperationY, CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
  EXPECT_SAME(kGraphHandle, CUDNN_ATTR_OPERATIONGRAPH_HANDLE);
  EXPECT_SAME(kGraphOperations, CUDNN_ATTR_OPERATIONGRAPH_OPS);
  EXPECT_SAME(kTensorAlignment, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
  EXPECT_SAME(kTensorType, CUDNN_ATTR_TENSOR_DATA_TYPE);
  EXPECT_SAME(kTensorExtents, CUDNN_ATTR_TENSOR_DIMENSIONS);
  EXPECT_SAME(kTensorStrides, CUDNN_ATTR_TENSOR_STRIDES);
  EXPECT_SAME(kTensorId, CUDNN_ATTR_TENSOR_UNIQUE_ID);
  EXPECT_SAME(kTensorIsVirtual, CUDNN_ATTR_TENSOR_IS_VIRTUAL);
  EXPECT_SAME(kTensorIsByValue, CUDNN_ATTR_TENSOR_IS_BY_VALUE);
  EXPECT_SAME(kPackIds, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  EXPECT_SAME(kPackPointers, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  EXPECT_SAME(kPackWorkspace, CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  EXPECT_SAME(kEngineNumericalNotes, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE);
  EXPECT_SAME(kEngineBehaviorNotes, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE);
#if CUDNN_VERSION >= 91301
  EXPECT_SAME(Kind::kAttentionOperation, CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  EXPECT_SAME(kAttentionQ, CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC);
  EXPECT_SAME(kAttentionK, CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC);
  EXPECT_SAME(kAttentionV, CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC);
  EXPECT_SAME(kAttentionResult, CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC);
  EXPECT_SAME(kAttentionScale, CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC);
#endif

  EXPECT_SAME(kFloat, CUDNN_DATA_FLOAT);
  EXPECT_SAME(kHalf, CUDNN_DATA_HALF);
  EXPECT_SAME(kBfloat16, CUDNN_DATA_BFLOAT16);
  EXPECT_SAME(kAdd, CUDNN_POINTWISE_ADD);
  EXPECT_SAME(kRelu, CUDNN_POINTWISE_RELU_FWD);
  EXPECT_SAME(kSigmoid, CUDNN_POINTWISE_SIGMOID_FWD);
  EXPECT_SAME(kSwish, CUDNN_POINTWISE_SWISH_FWD);
  EXPECT_SAME(kCrossCorrelation, CUDNN_CROSS_CORRELATION);
  EXPECT_SAME(kPropagateNan, CUDNN_PROPAGATE_NAN);
  EXPECT_SAME(kFallbackHeuristics, CUDNN_HEUR_MODE_FALLBACK);
  EXPECT_SAME(kQuickHeuristics, CUDNN_HEUR_MODE_A);
  EXPECT_SAME(kTensorCore, CUDNN_NUMERICAL_NOTE_TENSOR_CORE);
  EXPECT_SAME(kNarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS);
  EXPECT_SAME(kNarrowsSums, CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION);
  EXPECT_SAME(kFft, CUDNN_NUMERICAL_NOTE_FFT);
  EXPECT_SAME(kNondeterministic, CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC);
  EXPECT_SAME(kCompilesAtRunTime, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION);
#else
  GTEST_SKIP() << "the build found no cudnn_graph.h";
#endif
}

}  // namespace
}  // namespace cudnn
}  // namespace dg::gpu
