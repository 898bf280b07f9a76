#include "onnx/files/elements.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "onnx/limits.hpp"

namespace dg::onnx {

size_t byte_count(DType dtype, const Extents& extents) {
  if (std::ssize(extents) > kMostAxes)
    throw ModelError() << "it has " << extents.size() << " axes, but the limit is " << kMostAxes;
  // Empty axes count as 1 here, since the strides of an empty tensor must not overflow either.
  auto span = static_cast<int64_t>(size_of(dtype));
  for (const int64_t extent : extents) {
    if (extent < 0) throw ModelError() << "its shape " << extents << " has a negative size";
    if (__builtin_mul_overflow(span, std::max<int64_t>(extent, 1), &span)) {
      throw ModelError() << "its shape " << extents << " is too large";
    }
  }
  return element_count(extents) * size_of(dtype);
}

void expect_bytes(DType dtype, const Extents& extents, size_t bytes) {
  const size_t needed = byte_count(dtype, extents);
  if (bytes != needed) {
    throw ModelError() << "it has " << bytes << " bytes of data, but " << dtype << extents << " takes "
                       << needed;
  }
}

Tensor copy_elements(DType dtype, const Extents& extents, std::string_view bytes) {
  expect_bytes(dtype, extents, bytes.size());
  const Tensor tensor(dtype, extents);
  std::ranges::copy(bytes, tensor.data<char>());
  return with_valid_bools(tensor);
}

Tensor with_valid_bools(Tensor tensor) {
  if (tensor.dtype() == DType::kBool) {
    for (uint8_t& byte : std::span(tensor.data<uint8_t>(), tensor.bytes())) byte = byte != 0;
  }
  return tensor;
}

}  // namespace dg::onnx
