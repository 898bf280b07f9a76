#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/dtype.hpp"

namespace dg {

using Extents = std::vector<int64_t>;

// Throws InputError if an extent is negative or the product overflows.
int64_t element_count(const Extents& extents);
// Row-major strides, in elements.
Extents strides_of(const Extents& extents);
// Steps `index` to the next position in row-major order; false once it has wrapped around.
bool next_index(Extents& index, const Extents& extents);

enum class Memory : uint8_t { kHost, kDevice };

// A dense row-major array. Copies share the elements. Only host tensors can be read or written here.
class Tensor {
 public:
  Tensor() = default;
  // Host memory, 64-byte aligned and not initialised.
  Tensor(DType dtype, Extents extents);
  // Uses `data` where it lies. It stays valid while `owner` lives; with no owner, that is the caller's duty.
  Tensor(DType dtype, Extents extents, void* data, Memory memory, std::shared_ptr<void> owner = nullptr);

  static Tensor zeros(DType dtype, Extents extents);
  static Tensor from_floats(DType dtype, Extents extents, const std::vector<double>& values);
  static Tensor from_ints(DType dtype, Extents extents, const std::vector<int64_t>& values);

  DType dtype() const { return dtype_; }
  const Extents& extents() const { return extents_; }
  int64_t extent(int64_t axis) const { return extents_[axis]; }
  int64_t rank() const { return static_cast<int64_t>(extents_.size()); }
  int64_t count() const { return count_; }
  size_t bytes() const { return count_ * size_of(dtype_); }
  Memory memory() const { return memory_; }
  const std::shared_ptr<void>& owner() const { return owner_; }
  template <class T = std::byte>
  T* data() const {
    return static_cast<T*>(data_);
  }

  // Elements of any type, seen as double or int64. A u64 travels as its bits. Stores convert as the IR does:
  // integers wrap, floats round, a float becomes an integer by truncation and saturation, and NaN becomes 0.
  double float_at(int64_t offset) const;
  int64_t int_at(int64_t offset) const;
  void set_float(int64_t offset, double value) const;
  void set_int(int64_t offset, int64_t value) const;
  std::vector<double> floats() const;
  std::vector<int64_t> ints() const;

  // The same elements under other extents.
  Tensor reshaped(Extents extents) const;
  Tensor converted(DType dtype) const;
  Tensor copy() const;

 private:
  DType dtype_ = DType::kF32;
  Memory memory_ = Memory::kHost;
  Extents extents_ = {0};
  int64_t count_ = 0;
  void* data_ = nullptr;
  std::shared_ptr<void> owner_;
};

// Equal in type, extents and every bit.
bool identical(const Tensor& a, const Tensor& b);

// As f32[2, 2]{1, 2.5, 3, 4}, with "..." after `limit` elements. Floats read back to the same value.
std::string to_string(const Tensor& tensor, int64_t limit = 16);

inline bool overlap(const Tensor& a, const Tensor& b) {
  return a.memory() == b.memory() &&
         std::max(a.data(), b.data()) < std::min(a.data() + a.bytes(), b.data() + b.bytes());
}

}  // namespace dg
