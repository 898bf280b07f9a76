#include "base/error.hpp"
#include "targets/gpu/device/vendor/call.hpp"
#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/solvers/built_in.hpp"
#include "targets/gpu/solvers/cublas_constants.hpp"
#include "targets/gpu/solvers/vendor.hpp"

namespace dg::gpu {
namespace {

namespace lt = cublaslt;

using Object = std::shared_ptr<void>;
using SetAttribute = Call<void*, int, const void*, size_t>;

std::string explain(const SharedLibrary& library, int status) {
  const char* (*text)(int) = nullptr;
  library.bind(text, "cublasLtGetStatusString");
  return text(status);
}

struct Cublas {
  VendorLibrary from = {
      open_vendor_library(Vendor::kNvidia, cuda_library_names("libcublasLt", cuda_driver_major())), explain};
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
  Call<void*, void*, void*, void*, void*, void*, void*, int, lt::Heuristic*, int*> heuristics{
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

// The library is column-major: it sees our [instances, count, length] as `length` rows of `count` columns.
Object make_layout(DType dtype, const Extents& extents, const Matrices& at, const SizeValues& sizes) {
  Object layout = create(cublas().create_layout, cublas().destroy_layout, lt::data_type(dtype), extents[2],
                         extents[1], sizes.evaluate(at.row_step));
  set(cublas().set_layout, layout, lt::kBatchCount, static_cast<int32_t>(extents[0]));
  set(cublas().set_layout, layout, lt::kBatchStride, at.batch.empty() ? 0 : sizes.evaluate(at.batch[0].step));
  return layout;
}

Object make_product(const Problem& problem, bool tf32) {
  const int compute_type = tf32 && problem.dtype == DType::kF32 ? lt::kCompute32FAsTf32 : lt::kCompute32F;
  Object product =
      create(cublas().create_product, cublas().destroy_product, compute_type, lt::data_type(DType::kF32));
  const uint32_t epilogue = (problem.bias_source ? lt::kWithBias : 0) |
                            (problem.epilogue.activation == Epilogue::Activation::kRelu ? lt::kWithRelu : 0);
  set(cublas().set_product, product, lt::kTransposeA, lt::kTransposed);
  set(cublas().set_product, product, lt::kEpilogue, epilogue != 0 ? epilogue : lt::kNoEpilogue);
  return product;
}

VendorCall prepare_product(const Problem& problem, const SizeValues& sizes, const Device& device, bool tf32,
                           int rank) {
  void*& handle = cublas().handles[device.info().ordinal];
  if (handle == nullptr) cublas().create_handle(&handle);
  const auto layout = [&](DType dtype, const Dim& count, const Dim& length, const Matrices& at) {
    return make_layout(dtype, sizes.evaluate({problem.instances, count, length}), at, sizes);
  };
  const Object weights = layout(problem.dtype, problem.filters, problem.channels, problem.by_filter->at);
  const Object x = layout(problem.dtype, problem.batch, problem.channels, problem.x.at);
  const Object result = layout(problem.result_dtype(), problem.batch, problem.filters,
                               Matrices::dense(problem.instances, problem.batch, problem.filters));
  const Object product = make_product(problem, tf32);
  const Object preference = create(cublas().create_preference, cublas().destroy_preference);
  set(cublas().set_preference, preference, lt::kMostWorkspace, uint64_t{kVendorWorkspaceBytes});
  set(cublas().set_preference, preference, lt::kReductionSchemes, lt::kReduceInComputeType);

  std::vector<lt::Heuristic> found(rank + 1);
  int count = 0;
  cublas().heuristics(handle, product.get(), weights.get(), x.get(), result.get(), result.get(),
                      preference.get(), rank + 1, found.data(), &count);
  if (count == 0) throw DeviceError() << "cuBLASLt has no kernel for these sizes";
  return [=, heuristic = found[count - 1]](void* stream, const VendorAddresses& at) {
    const float alpha = 1, beta = at.residual != nullptr ? 1 : 0;
    if (at.bias != nullptr) set(cublas().set_product, product, lt::kBiasPointer, at.bias);
    cublas().multiply(handle, product.get(), &alpha, at.weights, weights.get(), at.x, x.get(), &beta,
                      at.residual != nullptr ? at.residual : at.result, result.get(), at.result, result.get(),
                      &heuristic.algorithm, at.workspace, kVendorWorkspaceBytes, stream);
  };
}

std::vector<Candidate> propose_product(const Problem& problem, const Machine& machine) {
  // Its heuristics assume that the operands are aligned as whole buffers are.
  const auto suits = [](const Matrices& at) {
    return at.batch.size() <= 1 && vector_width(at.offset, 128) == 128;
  };
  const bool takes = problem.axes.empty() && problem.groups == 1 &&
                     problem.epilogue.activation <= Epilogue::Activation::kRelu && suits(problem.x.at) &&
                     (!problem.by_filter || suits(problem.by_filter->at));
  return takes ? propose_vendor_calls(problem, machine, prepare_product) : std::vector<Candidate>();
}

}  // namespace

Solver cublas_solver() { return {"cublaslt", propose_product, version}; }

}  // namespace dg::gpu
