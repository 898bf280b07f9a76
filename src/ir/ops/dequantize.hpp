#pragma once

#include "ir/op.hpp"

namespace dg::op {

// (codes u8[rows, bytes], scales [rows, blocks], zeros [rows, blocks] or []) -> [rows, blocks * block].
// Each element is (code - zero) * scale, in f32. The first code of a byte has its lowest bits. Folding leaves
// it alone, so that weights stay packed.
struct Dequantize {
  static constexpr std::string_view kName = "dequantize";
  static constexpr Form kForm = Form::kIndexed;
  int64_t bits = 4;
  int64_t block = 32;
  DType dtype = DType::kF32;

  Fields fields() { return {{"bits", &bits}, {"block", &block}, {"dtype", &dtype}}; }
  Types infer(InferContext& context) const;
  static Traits traits(const Instruction& instruction);
  void evaluate(EvalContext& context) const;
};

struct PackedCodes {
  Tensor bytes;
  int64_t bits;
  int64_t offset;  // what has been taken from each code
};

// A matrix of i8 or u8 codes in as few bits as they need, with `axis` along the rows. Unsigned codes that fit
// have no offset. The axis must be a multiple of 4.
PackedCodes pack_codes(const Tensor& codes, int64_t axis);

}  // namespace dg::op
