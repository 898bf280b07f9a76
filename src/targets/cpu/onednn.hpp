#pragma once

#include <memory>
#include <string>

#include "base/shared_library.hpp"
#include "base/tensor.hpp"

// What we use of oneDNN 2 or 3, whichever the build found the headers of. All tensors are f32.
namespace dg::cpu {

// These throw DeviceError if the library is not installed.
const SharedLibrary& onednn();
std::string onednn_version();

// product [m, n] = a [m, k] times b, which is [k, n] or, if transposed, [n, k].
void sgemm(const float* a, const float* b, bool transposed_b, float* product, int64_t m, int64_t n,
           int64_t k);

// A convolution as op::Conv defines it, for inputs of any size. Its weights are packed when it first runs,
// and only the packed form is kept. Any number of threads may use it at once.
class Convolution {
 public:
  struct Filter {
    Tensor weights;  // [filters, taps..., channels / groups]
    Extents strides;
    Extents dilations;
    int64_t groups = 1;
    bool transposed = false;
    bool has_rival = false;  // the caller has AVX2 kernels of its own
  };

  explicit Convolution(const Filter& filter);

  // False, with nothing done, if oneDNN cannot express the padding, or would lose to the rival. No tensor may
  // be empty.
  [[nodiscard]] bool run(const Tensor& x, const Extents& pads, const Tensor& y) const;

 private:
  class State;
  std::shared_ptr<State> state_;
};

// A product with a fixed matrix. oneDNN 2 packs the weights of convolutions only, so it is one of those.
class PackedMatrix {
 public:
  // Of [n, k].
  explicit PackedMatrix(const Tensor& weights);

  // product [rows, n] = a [rows, k] times the transposed weights.
  void multiply(float* a, float* product, int64_t rows) const;

 private:
  int64_t n_;
  int64_t k_;
  Convolution convolution_;
};

}  // namespace dg::cpu
