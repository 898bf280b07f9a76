#pragma once

#include <optional>
#include <vector>

#include "targets/cpu/panels.hpp"

// The i8 or i32 operands of quantised products, in the types of a Step. Each is shifted into the range of its
// type, and the sums are corrected. They wrap around, as i32 does.
namespace dg::cpu {

struct IntegerInput {
  // Empty if an element does not fit. `fill` is what a tap reads where there is no pixel.
  static std::optional<IntegerInput> narrow(const Tensor& x, int64_t fill, Step step);

  int32_t shift;      // what has been added to each
  std::byte padding;  // for pairs it is 0, so a tap that reads it may be left out
  Tensor elements;
};

class IntegerWeights {
 public:
  // Empty if they do not fit. They start at element `first`.
  static std::optional<IntegerWeights> pack(const Filters& filters, Step step, const Tensor& weights,
                                            int64_t first);

  const Panels& panels() const { return panels_; }
  // What each sum starts from. `bias` may be null.
  std::vector<uint32_t> bias_for(const IntegerInput& input, const void* bias) const;
  // Makes up for what was taken from those panels' weights.
  void correct(const Rows& rows, int64_t first_panel, int64_t end_panel, uint32_t* sums) const;

 private:
  IntegerWeights(const Filters& filters, Panels panels) : filters_(filters), panels_(std::move(panels)) {}

  Filters filters_;
  Panels panels_;
  std::vector<uint32_t> totals_;   // of each filter's weights
  std::vector<uint32_t> centres_;  // what was taken from each of them; empty if nothing
};

}  // namespace dg::cpu
