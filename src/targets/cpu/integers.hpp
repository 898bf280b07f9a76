#pragma once

#include <optional>
#include <vector>

#include "targets/cpu/panels.hpp"

// The i32 operands of quantised products, in as few bits as their values allow. Less their zero points they
// take nine, so each is shifted into a byte, and the sums are corrected. They wrap around, as i32 does.
namespace dg::cpu {

struct IntegerInput {
  // Empty if an element does not fit.
  static std::optional<IntegerInput> narrow(const Tensor& x, Step step);

  uint8_t zero;  // what has been added to each
  Tensor elements;
};

class IntegerWeights {
 public:
  // Empty if they do not fit.
  static std::optional<IntegerWeights> pack(const Filters& filters, Step step, const int32_t* weights);

  const Panels& panels() const { return panels_; }
  // What each sum starts from. `bias` may be null.
  std::vector<uint32_t> bias_for(const IntegerInput& input, const int32_t* bias) const;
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
