#include "onnx/contrib/cache_coding.hpp"

#include "onnx/contrib/packed_weights.hpp"
#include "onnx/ops/quantization.hpp"

namespace dg::onnx {

CacheCoding::CacheCoding(const Node& node, std::string_view mode, Slot scale, const Expr& rows)
    : dtype_(rows.dtype()) {
  const size_t choice = node.choice(mode, {"NONE", "PER_TENSOR", "PER_CHANNEL"});
  if (choice == 0) {
    expect(!node.has_input(scale.position), "the input '", scale.name, "' needs the attribute '", mode, "'");
    return;
  }
  scale_ =
      counted_input(node, scale, choice == 1 ? Shape{} : Shape{rows.dim(1), 1, rows.dim(3)}).to(DType::kF32);
  is_packed_ = node.integer("kv_cache_bit_width", 8) == 4;
  if (!is_packed_) refuse_unless(node, "kv_cache_bit_width", 8);
}

Expr CacheCoding::encode(const Expr& rows) const {
  if (!scale_) return rows;
  const Expr steps = (rows.to(DType::kF32) / scale_).apply(Fn::kRound);
  if (!is_packed_) return steps.to(DType::kI8);
  const Dim pairs = split_evenly(rows.builder(), rows.dim(3), 2, "features", "halves of a byte");
  const Expr codes = minimum(steps + 8, 15).to(DType::kU8);
  return sliced(codes, 3, 0, pairs, 2) + sliced(codes, 3, 1, pairs, 2) * 16;
}

Expr CacheCoding::decode(const Expr& stored) const {
  if (!scale_) return stored;
  Builder& builder = stored.builder();
  const Expr scale(builder, scale_);
  return (is_packed_ ? dequantized(unpacked(stored, 4), scale, middle_code(builder, 4))
                     : dequantized(stored, scale, {}))
      .to(dtype_);
}

}  // namespace dg::onnx
