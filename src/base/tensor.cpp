#include "base/tensor.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "base/error.hpp"
#include "base/stop.hpp"

namespace dg {
namespace {

constexpr size_t kHostAlignment = 64;

// The allocator maps a block this large anew each time, and the faults of its small pages would take several
// times as long as filling it. The advice may be ignored.
void ask_for_huge_pages(void* block, size_t bytes) {
  constexpr size_t kLeastBytes = 32 << 20;
  constexpr size_t kHugePage = 2 << 20;
  if (bytes >= kLeastBytes && std::align(kHugePage, kHugePage, block, bytes) != nullptr)
    madvise(block, bytes - (bytes % kHugePage), MADV_HUGEPAGE);
}

int64_t saturated(double value, DType dtype) {
  if (std::isnan(value)) return 0;
  if (dtype == DType::kU64) {
    return value >= 0x1p64 ? -1 : static_cast<int64_t>(static_cast<uint64_t>(std::max(value, 0.0)));
  }
  if (value >= static_cast<double>(highest_integer(dtype))) return highest_integer(dtype);
  if (value <= static_cast<double>(lowest_integer(dtype))) return lowest_integer(dtype);
  return static_cast<int64_t>(value);
}

std::string element_text(const Tensor& tensor, int64_t offset) {
  if (tensor.dtype() == DType::kU64) return std::to_string(tensor.data<uint64_t>()[offset]);
  if (!is_float(tensor.dtype())) return std::to_string(tensor.int_at(offset));
  std::array<char, 32> text{};
  const double value = tensor.float_at(offset);
  char* end = tensor.dtype() == DType::kF64
                  ? std::to_chars(text.begin(), text.end(), value).ptr
                  : std::to_chars(text.begin(), text.end(), static_cast<float>(value)).ptr;
  return {text.begin(), end};
}

}  // namespace

int64_t element_count(const Extents& extents) {
  // Leaves room to multiply by the size of an element.
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max() / 16;
  int64_t nonzero = 1;
  bool empty = false;
  for (const int64_t extent : extents) {
    if (extent < 0) throw InputError() << "the shape " << extents << " has a negative size";
    empty |= extent == 0;
    if (__builtin_mul_overflow(nonzero, std::max<int64_t>(extent, 1), &nonzero) || nonzero > kMost) {
      throw InputError() << "the shape " << extents << " has too many elements";
    }
  }
  return empty ? 0 : nonzero;
}

Extents strides_of(const Extents& extents) {
  Extents strides(extents.size(), 1);
  for (size_t axis = extents.size(); axis > 1; --axis)
    strides[axis - 2] = strides[axis - 1] * extents[axis - 1];
  return strides;
}

bool next_index(Extents& index, const Extents& extents) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < extents[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

Tensor::Tensor(DType dtype, Extents extents)
    : dtype_(dtype), extents_(std::move(extents)), count_(element_count(extents_)) {
  // glibc's aligned_alloc is slow, and seldom reuses the block that a tensor of the same size has freed.
  size_t room = bytes() + kHostAlignment;
  void* block = std::malloc(room);
  if (block == nullptr) {
    throw RunError() << "out of host memory: " << dtype_ << extents_ << " needs " << bytes() << " bytes";
  }
  owner_.reset(block, std::free);
  ask_for_huge_pages(block, room);
  data_ = std::align(kHostAlignment, bytes(), block, room);
}

Tensor::Tensor(DType dtype, Extents extents, void* data, Memory memory, std::shared_ptr<void> owner)
    : dtype_(dtype),
      memory_(memory),
      extents_(std::move(extents)),
      count_(element_count(extents_)),
      data_(data),
      owner_(std::move(owner)) {}

Tensor Tensor::zeros(DType dtype, Extents extents) {
  Tensor tensor(dtype, std::move(extents));
  std::memset(tensor.data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::from_floats(DType dtype, Extents extents, const std::vector<double>& values) {
  Tensor tensor(dtype, std::move(extents));
  if (tensor.count() != std::ssize(values)) {
    throw InternalError() << values.size() << " values cannot fill " << tensor.extents();
  }
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_float(i, values[i]);
  return tensor;
}

Tensor Tensor::from_ints(DType dtype, Extents extents, const std::vector<int64_t>& values) {
  Tensor tensor(dtype, std::move(extents));
  if (tensor.count() != std::ssize(values)) {
    throw InternalError() << values.size() << " values cannot fill " << tensor.extents();
  }
  for (int64_t i = 0; i < tensor.count(); ++i) tensor.set_int(i, values[i]);
  return tensor;
}

double Tensor::float_at(int64_t offset) const {
  switch (dtype_) {
    case DType::kF32:
      return data<float>()[offset];
    case DType::kF64:
      return data<double>()[offset];
    case DType::kF16:
      return f16_to_float(data<uint16_t>()[offset]);
    case DType::kBF16:
      return bf16_to_float(data<uint16_t>()[offset]);
    case DType::kF8:
      return f8_to_float(data<uint8_t>()[offset]);
    case DType::kU64:
      return static_cast<double>(data<uint64_t>()[offset]);
    default:
      return static_cast<double>(int_at(offset));
  }
}

int64_t Tensor::int_at(int64_t offset) const {
  switch (dtype_) {
    case DType::kBool:
      return data<uint8_t>()[offset] != 0 ? 1 : 0;
    case DType::kI8:
      return data<int8_t>()[offset];
    case DType::kI16:
      return data<int16_t>()[offset];
    case DType::kI32:
      return data<int32_t>()[offset];
    case DType::kU8:
      return data<uint8_t>()[offset];
    case DType::kU16:
      return data<uint16_t>()[offset];
    case DType::kU32:
      return data<uint32_t>()[offset];
    case DType::kI64:
    case DType::kU64:
      return data<int64_t>()[offset];
    default:
      return saturated(float_at(offset), DType::kI64);
  }
}

void Tensor::set_float(int64_t offset, double value) const {
  switch (dtype_) {
    case DType::kF32:
      data<float>()[offset] = static_cast<float>(value);
      break;
    case DType::kF64:
      data<double>()[offset] = value;
      break;
    case DType::kF16:
      data<uint16_t>()[offset] = float_to_f16(static_cast<float>(value));
      break;
    case DType::kBF16:
      data<uint16_t>()[offset] = float_to_bf16(static_cast<float>(value));
      break;
    case DType::kF8:
      data<uint8_t>()[offset] = float_to_f8(static_cast<float>(value));
      break;
    case DType::kBool:
      data<uint8_t>()[offset] = value != 0 ? 1 : 0;
      break;
    default:
      set_int(offset, saturated(value, dtype_));
  }
}

void Tensor::set_int(int64_t offset, int64_t value) const {
  switch (dtype_) {
    case DType::kBool:
      data<uint8_t>()[offset] = value != 0 ? 1 : 0;
      break;
    case DType::kI8:
    case DType::kU8:
      data<uint8_t>()[offset] = static_cast<uint8_t>(value);
      break;
    case DType::kI16:
    case DType::kU16:
      data<uint16_t>()[offset] = static_cast<uint16_t>(value);
      break;
    case DType::kI32:
    case DType::kU32:
      data<uint32_t>()[offset] = static_cast<uint32_t>(value);
      break;
    case DType::kI64:
    case DType::kU64:
      data<int64_t>()[offset] = value;
      break;
    case DType::kF64:
      data<double>()[offset] = static_cast<double>(value);
      break;
    default:
      set_float(offset, static_cast<float>(value));  // through double it would round twice
  }
}

std::vector<double> Tensor::floats() const {
  std::vector<double> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = float_at(i);
  return values;
}

std::vector<int64_t> Tensor::ints() const {
  std::vector<int64_t> values(count_);
  for (int64_t i = 0; i < count_; ++i) values[i] = int_at(i);
  return values;
}

Tensor Tensor::reshaped(Extents extents) const {
  Tensor view(dtype_, std::move(extents), data_, memory_, owner_);
  if (view.count() != count_) throw InternalError() << "cannot view " << extents_ << " as " << view.extents();
  return view;
}

Tensor Tensor::converted(DType dtype) const {
  if (dtype == dtype_) return *this;
  Tensor result(dtype, extents_);
  const bool as_floats = is_float(dtype_) || (dtype_ == DType::kU64 && is_float(dtype));
  for (int64_t i = 0; i < count_; ++i) {
    check_stop(i + 1);
    as_floats ? result.set_float(i, float_at(i)) : result.set_int(i, int_at(i));
  }
  return result;
}

Tensor Tensor::copy() const {
  Tensor result(dtype_, extents_);
  constexpr size_t kPiece = 1 << 26;
  for (size_t at = 0; at < bytes(); at += kPiece) {
    if (at > 0) check_stop();
    std::copy_n(data() + at, std::min(kPiece, bytes() - at), result.data() + at);
  }
  return result;
}

bool identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.extents() == b.extents() &&
         (a.data() == b.data() || a.count() == 0 || std::memcmp(a.data(), b.data(), a.bytes()) == 0);
}

std::string to_string(const Tensor& tensor, int64_t limit) {
  std::vector<std::string> shown;
  const int64_t readable = tensor.memory() == Memory::kHost ? std::min(limit, tensor.count()) : 0;
  for (int64_t i = 0; i < readable; ++i) shown.push_back(element_text(tensor, i));
  if (readable < tensor.count()) shown.emplace_back("...");
  return cat(tensor.dtype(), tensor.extents(), '{', join(shown), '}');
}

}  // namespace dg
