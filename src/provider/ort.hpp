#pragma once

// The library does not link onnxruntime: the one that loads it hands over its table of functions.
#define ORT_API_MANUAL_INIT
#include <onnxruntime_cxx_api.h>

#include <exception>
#include <map>
#include <string>

#include "base/error.hpp"
#include "base/tensor.hpp"

// The passage between onnxruntime's types and ours.
namespace dg::provider {

inline constexpr const char* kName = "DynagraphExecutionProvider";

// A session's configuration entries, among which are the provider's options.
using Config = std::map<std::string, std::string>;

// No exception may cross onnxruntime's C interface. The code is never ORT_EP_FAIL, on which its Python
// package would move the session to the CPU and try again.
template <class Action>
OrtStatus* status_of(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const InputError& error) {
    return Ort::GetApi().CreateStatus(ORT_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_FAIL, error.what());
  }
}

inline void check(const Ort::Status& status) {
  if (!status.IsOK()) throw Ort::Exception(status.GetErrorMessage(), status.GetErrorCode());
}

template <class T>
T attribute_value(Ort::ConstOpAttr attribute) {
  T value{};
  check(attribute.GetValue(value));
  return value;
}

const OrtMemoryDevice* device_of(const OrtValue* tensor);
// Pinned memory is the host's.
Memory memory_of(const OrtMemoryDevice* device);
// Both borrow the elements. The second takes them as bytes, whatever their type.
Tensor tensor_of(const OrtValue* tensor);
Tensor byte_view(const OrtValue* tensor);

}  // namespace dg::provider
