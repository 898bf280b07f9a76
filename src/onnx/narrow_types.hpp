#pragma once

#include <string_view>

#include "base/tensor.hpp"

// ONNX's element types of 8 bits or fewer that the IR lacks. A tensor of one is held in a wider type, its
// carrier, which has all its values.
namespace dg::onnx {

struct NarrowType {
  enum class Kind : uint8_t {
    kInteger,
    kFinite,        // a float with neither NaN nor infinity
    kWithNan,       // the largest code of each sign is NaN
    kUnsignedZero,  // the code of -0 is NaN
    kIeee,          // the largest exponent is for infinity and NaN
    kExponent,      // a power of two with no sign; the largest code is NaN
  };

  bool is_integer() const { return kind == Kind::kInteger; }
  double value_of(uint8_t code) const;

  int onnx_code;
  std::string_view name;
  int bits;
  DType carrier;
  Kind kind;
  double largest;
  int mantissa_bits = 0;
  int bias = 0;
};

// Null unless ONNX's code is that of such a type.
const NarrowType* find_narrow_type(int64_t onnx_code);

// The bytes that such a tensor takes in a file. Throws ModelError for an invalid shape.
int64_t packed_size(const NarrowType& type, const Extents& extents);
// Its elements from those bytes, in which the first element has the lowest bits.
Tensor unpack(const NarrowType& type, const Extents& extents, const Tensor& bytes);

}  // namespace dg::onnx
