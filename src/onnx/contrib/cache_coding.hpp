#pragma once

#include "onnx/contrib/operands.hpp"

namespace dg::onnx {

// How a cache of [batch, heads, rows, size] holds keys or values: as they are, or as 8-bit or 4-bit steps of
// a scale for the whole cache or for each feature.
class CacheCoding {
 public:
  // `rows` is what will be stored. `mode` names the attribute that says how.
  CacheCoding(const Node& node, std::string_view mode, Slot scale, const Expr& rows);

  Expr encode(const Expr& rows) const;
  Expr decode(const Expr& stored) const;

 private:
  DType dtype_;
  Value scale_;  // null unless it is quantised
  bool is_packed_ = false;
};

}  // namespace dg::onnx
