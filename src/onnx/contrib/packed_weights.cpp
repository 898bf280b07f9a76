#include "onnx/contrib/packed_weights.hpp"

#include <bit>

#include "ir/ops/sources.hpp"
#include "onnx/narrow_types.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/blocks.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/quantization.hpp"

// Weights of a few bits in blocks, each with its scale. Constant ones stay packed where Blocks
// finds whole blocks. A gather widens only the rows that it takes.
namespace dg::onnx {
namespace {

Expr unpacked_constant(Builder& builder, const Tensor& bytes, const Extents& extents, int64_t bits) {
  const NarrowType codes = {.bits = static_cast<int>(bits), .carrier = DType::kU8, .largest = UINT8_MAX};
  return {builder, builder.constant(unpack(codes, extents, bytes))};
}

int64_t block_size(const Node& node, std::optional<int64_t> otherwise = std::nullopt) {
  const int64_t size = positive(node, "block_size", otherwise);
  expect(size >= 16 && std::has_single_bit(static_cast<uint64_t>(size)), "the attribute 'block_size' is ",
         size, ", but must be a power of 2 from 16 on");
  return size;
}

// accuracy_level only allows a runtime to round the activations.
Results matmul_nbits(const Node& node) {
  Builder& builder = node.builder();
  refuse_unless(node, "weight_prepacked", 0);
  const Expr x = rows_of(node, {0, "A"});
  const int64_t bits = code_width(node, "bits");
  const int64_t block = block_size(node);
  const Dim depth = positive(node, "K");
  const Shape blocks = {positive(node, "N"), ceil_div(depth, block)};
  const Expr codes = unpacked_input(node, {1, "B"}, {blocks[0], blocks[1] * block}, bits);
  const Expr scales = counted_input(node, {2, "scales"}, blocks);
  const Slot zero_points = {3, "zero_points"};
  Value zeros = middle_code(builder, bits);
  if (node.has_input(zero_points.position)) {
    zeros = is_float(node.input(zero_points.position).dtype())
                ? counted_input(node, zero_points, blocks)
                : unpacked_input(node, zero_points, blocks, bits);
  }
  Blocks steps = {scales, zeros, 1, block};
  if (node.has_input(4)) {
    const Expr groups = sliced(ranked(node, {4, "g_idx"}, 1), 0, 0, depth).to(DType::kI64);
    steps = {gathered(scales, groups, 1), zeros.rank() == 0 ? zeros : builder.gather(zeros, groups, 1), 1, 1};
  }
  return matrix_product(x, steps.dequantize(sliced(codes, 1, 0, depth), x.dtype()),
                        {.transposed_b = true, .bias = optionally_shaped(node, {5, "bias"}, {blocks[0]})});
}

// What the codes of bitsandbytes stand for: its 4-bit float, or quantiles of the normal distribution.
std::vector<double> code_book(const Node& node) {
  if (node.integer("quant_type") == 1) {
    return {-1,
            -0.6961928010,
            -0.5250730515,
            -0.3949174881,
            -0.2844413817,
            -0.1847734302,
            -0.0910500363,
            0,
            0.0795802996,
            0.1609302014,
            0.2461123019,
            0.3379152417,
            0.4407098293,
            0.5626170039,
            0.7229568362,
            1};
  }
  refuse_unless(node, "quant_type", 0);
  std::vector<double> values;
  for (const double sign : {1, -1}) {
    for (const double twelfths : {0.0, 0.0625, 8.0, 12.0, 4.0, 6.0, 2.0, 3.0})
      values.push_back(sign * twelfths / 12);
  }
  return values;
}

// Its blocks run on from row to row, and the first code of a byte has the high bits.
Results matmul_bnb4(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = rows_of(node, {0, "A"});
  const int64_t block = block_size(node);
  const Shape shape = {positive(node, "N"), positive(node, "K")};
  const Dim count = element_count(shape);
  const Dim pairs = ceil_div(count, 2);
  const Expr swapped = unpacked_input(node, {1, "B"}, {2 * pairs}, 4).reshape({pairs, 2});
  const Expr codes = sliced(sliced(swapped, 1, 1, 2, -1).reshape({2 * pairs}), 0, 0, count);
  const Expr book = node.expr(builder.constant(Tensor::from_floats(DType::kF32, {16}, code_book(node))));
  const Expr scales = counted_input(node, {2, "absmax"}, {ceil_div(count, block)});
  const Expr weights =
      Blocks{.scale = scales, .size = block}.dequantize(gathered(book, codes.to(DType::kI64)), x.dtype());
  return matrix_product(x, weights.reshape(shape), {.transposed_b = node.flag("transB", true)});
}

class QuantizedTable {
 public:
  explicit QuantizedTable(const Node& node)
      : node_(node),
        builder_(node.builder()),
        data_(rows_of(node, {0, "data"})),
        scales_(ranked(node, {2, "scales"}, data_.rank())),
        is_bytes_(node.narrow_input(0) == nullptr),
        bits_(is_bytes_ ? code_width(node, "bits") : 8),
        axis_(node.axis("gather_axis", data_.rank(), 0)),
        quantized_axis_(node.axis("quantize_axis", data_.rank(), 1)) {
    expect(!is_bytes_ || data_.dtype() == DType::kU8, "the input 'data' is ", data_.dtype(),
           ", which is not supported");
    expect(bits_ == 8 || (quantized_axis_ == data_.rank() - 1 && axis_ != quantized_axis_),
           "packed bytes are supported only with the last axis as 'quantize_axis', and another as "
           "'gather_axis'");
  }

  // An index outside the table gives zeros.
  Expr rows() const {
    const Expr given = whole_numbers(node_, {1, "indices"}, node_.input(1).shape());
    const Expr size = size_as(builder_, data_.dim(axis_));
    const Expr is_inside = (given >= -size) & (given < size);
    const Expr indices = where(is_inside, where(given < 0, given + size, given), 0);
    return where(with_trailing_axes(is_inside, data_.rank() - 1 - axis_), widened_rows(indices), 0)
        .to(scales_.dtype());
  }

 private:
  Expr widened_rows(const Expr& indices) const {
    Shape shape = with_size(data_.shape(), data_.rank() - 1, data_.shape().back() * (8 / bits_));
    const bool is_one_block = is_float(data_.dtype()) && node_.integer("block_size", 128) == 0;
    const int64_t block = is_one_block ? kWholeAxis : block_size(node_, 128);
    shape[quantized_axis_] = ceil_div(shape[quantized_axis_], block);
    const Expr scales = is_float(data_.dtype()) ? node_.expr(builder_.broadcast(scales_, shape))
                                                : shaped(node_, {2, "scales"}, shape);

    const Expr places = axis_ == quantized_axis_ ? indices / block : indices;
    Value zeros = is_bytes_ ? middle_code(builder_, bits_) : Value();
    if (const Slot slot = {3, "zero_points"}; node_.has_input(slot.position))
      zeros = gathered(is_bytes_ ? unpacked_input(node_, slot, shape, bits_) : shaped(node_, slot, shape),
                       places, axis_);
    const Expr codes = unpacked(gathered(data_, indices, axis_), bits_);
    if (axis_ == quantized_axis_) return dequantized(codes, gathered(scales, places, axis_), zeros);
    const int64_t moved_axis = quantized_axis_ + (quantized_axis_ > axis_ ? indices.rank() - 1 : 0);
    return Blocks{gathered(scales, places, axis_), zeros, moved_axis, block}.dequantize(codes, DType::kF32);
  }

  const Node& node_;
  Builder& builder_;
  Expr data_;
  Expr scales_;
  bool is_bytes_;
  int64_t bits_;  // of the codes in each element of the data
  int64_t axis_;
  int64_t quantized_axis_;
};

Results gather_block_quantized(const Node& node) { return QuantizedTable(node).rows(); }

}  // namespace

int64_t code_width(const Node& node, std::string_view name, int64_t otherwise) {
  const int64_t bits = node.integer(name, otherwise);
  expect(bits == 2 || bits == 4 || bits == 8, "the attribute '", name, "' is ", bits,
         ", but only 2, 4 and 8 are supported");
  return bits;
}

Expr unpacked(const Expr& bytes, int64_t bits) {
  Builder& builder = bytes.builder();
  const int64_t per_byte = 8 / bits;
  if (per_byte == 1) return bytes;
  const Expr shifts = (iota(builder, per_byte) * bits).to(DType::kU8);
  const Expr codes = with_trailing_axes(bytes, 1).apply(Fn::kShiftRight, shifts) & ((1 << bits) - 1);
  return codes.reshape(with_size(bytes.shape(), bytes.rank() - 1, bytes.shape().back() * per_byte));
}

Expr unpacked_input(const Node& node, Slot slot, const Shape& shape, int64_t bits) {
  const Expr given = rows_of(node, slot);
  expect(given.dtype() == DType::kU8, "the input '", slot.name, "' must hold packed bytes, but is ",
         given.dtype());
  const int64_t last = std::ssize(shape) - 1;
  const Shape packed = with_size(shape, last, ceil_div(shape[last] * bits, 8));
  node.builder().require(
      equal(given.value().count(), element_count(packed)),
      cat("the input '", slot.name, "' has {} bytes, but {} rows of {} codes of ", bits, " bits take {}"),
      {given.value().count(), element_count(axes_of(shape, 0, last)), shape[last], element_count(packed)});
  const auto* constant = given.value().as<op::Constant>();
  const std::optional<Extents> extents = static_extents(with_size(shape, last, packed[last] * (8 / bits)));
  const Expr codes = constant != nullptr && extents
                         ? unpacked_constant(node.builder(), constant->value, *extents, bits)
                         : unpacked(given.reshape(packed), bits);
  return sliced(codes, last, 0, shape[last]);
}

OperatorTable packed_weight_operators() {
  return {{"com.microsoft.GatherBlockQuantized", gather_block_quantized,
           Accepted{4, "bits block_size gather_axis quantize_axis"}},
          {"com.microsoft.MatMulBnb4", matmul_bnb4,
           Accepted{3, "K N block_size quant_type training_mode transB"}},
          {"com.microsoft.MatMulNBits", matmul_nbits,
           Accepted{6, "K N accuracy_level bits block_size weight_prepacked"}}};
}

}  // namespace dg::onnx
