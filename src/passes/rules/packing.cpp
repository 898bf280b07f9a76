// Weights that were quantised with a scale for each filter, and that no product takes as codes, would take
// two to sixteen times their size on the device.

#include <numeric>

#include "ir/ops/contraction.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/sources.hpp"
#include "passes/rules/codes.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

// Smaller ones would cost a launch, and save nothing that counts.
constexpr int64_t kFewestWeights = 1 << 18;
constexpr int64_t kShortestBlock = 16, kLongestBlock = 256;

const Tensor& tensor_of(Value constant) { return constant.as<op::Constant>()->value; }

Value packed(Rewriter& rw, const Quantized& filters, int64_t block, DType dtype) {
  const auto [bytes, bits, offset] = op::pack_codes(tensor_of(filters.codes), 1);
  const int64_t count = bytes.extent(0), blocks = filters.codes.dim(1).constant() / block;
  const Tensor scales(DType::kF32, {count, blocks});
  const Tensor zeros(DType::kI16, filters.zero ? scales.extents() : Extents());
  for (int64_t i = 0; i < scales.count(); ++i)
    scales.set_float(i, tensor_of(filters.scale).float_at(i / blocks));
  for (int64_t i = 0; i < zeros.count(); ++i)
    zeros.set_int(i, (filters.zero ? tensor_of(filters.zero).int_at(i / blocks) : 0) - offset);
  return rw.add(op::Dequantize{bits, block, dtype},
                {rw.constant(bytes), rw.constant(scales), rw.constant(zeros)});
}

Rewrite pack_weights(Rewriter& rw, const Match& m) {
  const Value weights = m.input(1);
  const DType dtype = weights.dtype();
  // The codes of an 8-bit product are held as f16 where the GPU has no f8; its sums are widened.
  const op::MatMul& product = *m.root.as<op::MatMul>();
  if (weights.as<op::Constant>() == nullptr || weights.rank() != 2 || !product.transposed_b ||
      product.sums.widen || (dtype != DType::kF32 && dtype != DType::kF16) ||
      weights.count().constant() < kFewestWeights || rw.graph.use_count(weights) != 1)
    return decline();
  const int64_t block = std::gcd(weights.dim(1).constant(), kLongestBlock);
  if (block < kShortestBlock) return decline();
  const std::optional<Quantized> filters = quantized_filters(rw, tensor_of(weights), Grid::kIntegers);
  if (!filters) return decline();
  Values inputs = m.root.inputs;
  inputs[1] = packed(rw, *filters, block, dtype);
  return rw.add(product, inputs);
}

}  // namespace

Rules packed_weights() { return {{"pack_weights", of<op::MatMul>(), pack_weights}}; }

}  // namespace dg::rules
