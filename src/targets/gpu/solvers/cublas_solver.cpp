#include <array>

#include "base/error.hpp"
#include "targets/gpu/device/vendor/call.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/vendor.hpp"

namespace dg::gpu {
namespace {

// The part of cuBLASLt's interface that is used here, so that building needs no CUDA toolkit.
constexpr int kCompute32F = 68, kCompute32FAsTf32 = 77;
constexpr int kTransposeA = 3, kEpilogue = 7, kBiasPointer = 8;  // attributes of a product
constexpr int kBatchCount = 5, kBatchStride = 6;                 // of a layout
constexpr int kMostWorkspace = 1, kReductionSchemes = 3;         // of a preference
constexpr uint32_t kNoEpilogue = 1, kWithRelu = 2, kWithBias = 4, kReduceInComputeType = 2;

int data_type(DType dtype) { return dtype == DType::kF32 ? 0 : dtype == DType::kF16 ? 2 : 14; }

struct Heuristic {
  std::array<uint64_t, 8> algorithm;
  size_t workspace_bytes;
  int status;
  float waves;
  std::array<int, 4> reserved;
};

using Object = std::shared_ptr<void>;
using SetAttribute = Call<void*, int, const void*, size_t>;

std::string explain(const SharedLibrary& library, int status) {
  const char* (*text)(int) = nullptr;
  library.bind(text, "cublasLtGetStatusString");
  return text(status);
}

struct Cublas {
  VendorLibrary from = {open_vendor_library(Vendor::kNvidia, {"libcublasLt.so.13", "libcublasLt.so.12"}),
                        explain};
  Call<void**> create_handle{from, "cublasLtCreate"};
  Call<void**, int, int> create_product{from, "cublasLtMatmulDescCreate"};
  Call<void**, int, uint64_t, uint64_t, int64_t> create_layout{from, "cublasLtMatrixLayoutCreate"};
  Call<void**> create_preference{from, "cublasLtMatmulPreferenceCreate"};
  Call<void*> destroy_product{from, "cublasLtMatmulDescDestroy"};
  Call<void*> destroy_layout{from, "cublasLtMatrixLayoutDestroy"};
  Call<void*> destroy_preference{from, "cublasLtMatmulPreferenceDestroy"};
  SetAttribute set_product{from, "cublasLtMatmulDescSetAttribute"};
  SetAttribute set_layout{from, "cublasLtMatrixLayoutSetAttribute"};
  SetAttribute set_preference{from, "cublasLtMatmulPreferenceSetAttribute"};
  Call<void*, void*, void*, void*, void*, void*, void*, int, Heuristic*, int*> heuristics{
      from, "cublasLtMatmulAlgoGetHeuristic"};
  Call<void*, void*, const float*, void*, void*, void*, void*, const float*, void*, void*, void*, void*,
       const void*, void*, size_t, void*>
      multiply{from, "cublasLtMatmul"};
  std::map<int, void*> handles;  // by device; like the library, they are never released
};

Cublas& cublas() {
  static Cublas instance;
  return instance;
}

std::string version() {
  size_t (*get)() = nullptr;
  cublas().from.library.bind(get, "cublasLtGetVersion");
  return cat(get());
}

template <class Create, class... Arguments>
Object create(const Create& create, const Call<void*>& destroy, Arguments... arguments) {
  void* object = nullptr;
  create(&object, arguments...);
  return {object, [destroy](void* dead) { destroy.status(dead); }};
}

template <class T>
void set(const SetAttribute& set, const Object& object, int attribute, T value) {
  set(object.get(), attribute, &value, sizeof value);
}

// The library is column-major: it sees our [count, length] as `length` rows of `count` columns.
Object make_layout(DType dtype, int64_t instances, int64_t count, int64_t length) {
  Object layout =
      create(cublas().create_layout, cublas().destroy_layout, data_type(dtype), length, count, length);
  set(cublas().set_layout, layout, kBatchCount, static_cast<int32_t>(instances));
  set(cublas().set_layout, layout, kBatchStride, instances == 1 ? 0 : count * length);
  return layout;
}

Object make_product(const Problem& problem, bool tf32) {
  const int compute_type = tf32 && problem.dtype == DType::kF32 ? kCompute32FAsTf32 : kCompute32F;
  Object product =
      create(cublas().create_product, cublas().destroy_product, compute_type, data_type(DType::kF32));
  const uint32_t epilogue = (problem.epilogue.bias ? kWithBias : 0) |
                            (problem.epilogue.activation == Epilogue::Activation::kRelu ? kWithRelu : 0);
  set(cublas().set_product, product, kTransposeA, int32_t{1});
  set(cublas().set_product, product, kEpilogue, epilogue != 0 ? epilogue : kNoEpilogue);
  return product;
}

VendorCall prepare_product(const Problem& problem, const SizeValues& sizes, const Device& device, bool tf32,
                           int rank) {
  void*& handle = cublas().handles[device.info().ordinal];
  if (handle == nullptr) cublas().create_handle(&handle);
  const Extents extents =
      sizes.evaluate({problem.instances, problem.batch, problem.filters, problem.channels});
  const Object weights = make_layout(problem.dtype, extents[0], extents[2], extents[3]);
  const Object x = make_layout(problem.dtype, extents[0], extents[1], extents[3]);
  const Object result = make_layout(problem.result_dtype, extents[0], extents[1], extents[2]);
  const Object product = make_product(problem, tf32);
  const Object preference = create(cublas().create_preference, cublas().destroy_preference);
  set(cublas().set_preference, preference, kMostWorkspace, uint64_t{kVendorWorkspaceBytes});
  set(cublas().set_preference, preference, kReductionSchemes, kReduceInComputeType);

  std::vector<Heuristic> found(rank + 1);
  int count = 0;
  cublas().heuristics(handle, product.get(), weights.get(), x.get(), result.get(), result.get(),
                      preference.get(), rank + 1, found.data(), &count);
  if (count == 0) throw DeviceError() << "cuBLASLt has no kernel for these sizes";
  return [=, heuristic = found[count - 1]](void* stream, const VendorAddresses& at) {
    const float alpha = 1, beta = at.residual != nullptr ? 1 : 0;
    if (at.bias != nullptr) set(cublas().set_product, product, kBiasPointer, at.bias);
    cublas().multiply(handle, product.get(), &alpha, at.weights, weights.get(), at.x, x.get(), &beta,
                      at.residual != nullptr ? at.residual : at.result, result.get(), at.result, result.get(),
                      &heuristic.algorithm, at.workspace, kVendorWorkspaceBytes, stream);
  };
}

std::vector<Candidate> propose_product(const Problem& problem, const Machine& machine) {
  const bool takes = problem.axes.empty() && problem.groups == 1 &&
                     problem.epilogue.activation <= Epilogue::Activation::kRelu;
  return takes ? propose_vendor_calls(problem, machine, prepare_product) : std::vector<Candidate>();
}

}  // namespace

Solver cublas_solver() { return {"cublaslt", propose_product, version}; }

}  // namespace dg::gpu
