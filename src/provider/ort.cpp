#include "provider/ort.hpp"

#include <utility>

#include "onnx/graph.hpp"

namespace dg::provider {
namespace {

Tensor borrowed(const OrtValue* tensor, DType dtype, Extents extents) {
  return {dtype, std::move(extents), const_cast<void*>(Ort::ConstValue(tensor).GetTensorRawData()),
          memory_of(device_of(tensor))};
}

}  // namespace

const OrtMemoryDevice* device_of(const OrtValue* tensor) {
  return Ort::GetEpApi().Value_GetMemoryDevice(tensor);
}

Memory memory_of(const OrtMemoryDevice* device) {
  const OrtEpApi& api = Ort::GetEpApi();
  const bool on_host = api.MemoryDevice_GetDeviceType(device) == OrtMemoryInfoDeviceType_CPU ||
                       api.MemoryDevice_GetMemoryType(device) == OrtDeviceMemoryType_HOST_ACCESSIBLE;
  return on_host ? Memory::kHost : Memory::kDevice;
}

Tensor tensor_of(const OrtValue* tensor) {
  const Ort::TensorTypeAndShapeInfo type = Ort::ConstValue(tensor).GetTensorTypeAndShapeInfo();
  return borrowed(tensor, onnx::dtype_of_code(type.GetElementType()), type.GetShape());
}

Tensor byte_view(const OrtValue* tensor) {
  return borrowed(tensor, DType::kU8, {static_cast<int64_t>(Ort::ConstValue(tensor).GetTensorSizeInBytes())});
}

}  // namespace dg::provider
