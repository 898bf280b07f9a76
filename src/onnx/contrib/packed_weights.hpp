#pragma once

#include "onnx/contrib/operands.hpp"

namespace dg::onnx {

// The size of a block that takes all of its axis.
inline constexpr int64_t kWholeAxis = int64_t{1} << 47;

// The attribute's number of bits: 2, 4 or 8.
int64_t code_width(const Node& node, std::string_view name, int64_t otherwise = 4);

// The last axis grows by the number of codes in a byte.
Expr unpacked(const Expr& bytes, int64_t bits);
// The input's unsigned codes of so many bits as u8, in that shape. Each row starts at a byte, with its first
// code in the lowest bits. Only the number of bytes counts, since onnxruntime's tools have changed their
// shapes.
Expr unpacked_input(const Node& node, Slot slot, const Shape& shape, int64_t bits);

// The zero point of codes that have none of their own.
inline Value middle_code(Builder& builder, int64_t bits) {
  return builder.scalar(DType::kU8, 1 << (bits - 1));
}

}  // namespace dg::onnx
