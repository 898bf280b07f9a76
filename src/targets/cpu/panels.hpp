#pragma once

#include <vector>

#include "base/tensor.hpp"
#include "targets/cpu/panel_kernels.hpp"

namespace dg::cpu {

// The shape of a convolution's weights. A product is a convolution of one tap.
struct Filters {
  bool is_depthwise() const { return groups > 1 && count == groups && length == 1; }
  int64_t in_group() const { return count / groups; }

  int64_t count;
  int64_t length;  // the terms of one sum are stretches of so many neighbours in the input
  bool are_rows;   // of the weights; otherwise they are the columns
  int64_t stretches = 1;
  int64_t groups = 1;
};

// The operands of a `dequantize`. The last two are f32.
struct Codes {
  Tensor bytes, scales, zeros;
  int64_t bits;
  int64_t block;
};

// Of one element of the input.
inline int64_t width_of(Step step) { return kStepBytes >> static_cast<int>(step); }

// Weights in the order in which the kernels read them. Any number of threads may use them at once.
class Panels {
 public:
  // The weights have the step's own type. If they are integers they must be rows, with zeros after each
  // stretch up to a whole step, unless they are depthwise.
  Panels(const Filters& filters, Step step, const void* weights);
  // They stay packed, and are widened a few steps at a time as they are used.
  explicit Panels(const Codes& codes);

  // The panels of all groups are numbered together.
  int64_t count() const { return std::ssize(places_) - 1; }
  // The first filter of a panel, or the end of the last.
  int64_t column_of(int64_t panel) const { return places_[panel].column; }

  // `bias` may be null.
  void multiply(const Rows& rows, int64_t first_panel, int64_t end_panel, const void* bias, void* sums) const;
  // product [rows, filters] = a [rows, length] times all the filters, on the calling thread.
  void multiply(const float* a, int64_t rows, const void* bias, float* product) const {
    multiply(a, rows, bias, product, 0, count(), false);
  }
  // Only some panels of that. Their order matters only to the cache.
  void multiply(const float* a, int64_t rows, const void* bias, float* product, int64_t first_panel,
                int64_t end_panel, bool backwards) const;

 private:
  struct Place {
    const std::byte* weights;
    int64_t column;
    int64_t input;  // the bytes of a pixel that come before its group's
  };

  void multiply_codes(Rows rows, Panel panel, void* sums) const;

  Filters filters_;
  Step step_;
  int64_t steps_;     // in a stretch
  int64_t bits_ = 0;  // of codes
  int64_t block_ = 0;
  Tensor packed_;
  std::vector<Place> places_;
};

}  // namespace dg::cpu
