#include <numbers>

#include "onnx/lowering.hpp"
#include "onnx/operators.hpp"
#include "onnx/ops/fourier.hpp"

// Fourier transforms and their windows, computed in f64.
namespace dg::onnx {
namespace {

constexpr DType kReal = DType::kF64;
constexpr double kTurn = 2 * std::numbers::pi;

// The first input, whose last axis holds a real part and perhaps an imaginary one.
Complex complex_input(const Node& node) {
  Builder& builder = node.builder();
  const Expr x = node.expr(0).to(kReal);
  expect(x.rank() >= 2, "a signal must have rank 2 or more, but this is ", node.input(0).type());
  const int64_t last = x.rank() - 1;
  const int64_t parts = node.static_size(x.dim(last), "the last axis of the signal");
  expect(parts == 1 || parts == 2, "the last axis of the signal has size ", parts, ", not 1 or 2");
  const auto part = [&](int64_t which) {
    return node.expr(squeeze(builder, builder.slice(x, last, which, 1), {last}));
  };
  return {part(0), parts == 2 ? std::optional(part(1)) : std::nullopt};
}

Value as_output(const Node& node, const Complex& y) {
  Values parts = {y.real};
  if (y.imaginary) parts.push_back(*y.imaginary);
  return node.builder().convert(stack(node.builder(), parts, y.real.rank()), node.input(0).dtype());
}

Dim checked_length(const Node& node, const Dim& length, std::string_view name) {
  node.builder().require(less(0, length), cat(name, " is {}, but must be positive"), {length});
  return max(length, 1);
}

Dim bin_count(const Dim& length, bool onesided) { return onesided ? floor_div(length, 2) + 1 : length; }

// In the half spectrum of a real signal, each bin but the first and the middle one also stands for its
// mirror.
Complex with_mirrored_bins(const Complex& x, const Dim& length) {
  Builder& builder = x.real.builder();
  const Expr twice = iota(builder, x.real.shape().back()) * 2;
  const Expr size = size_as(builder, length);
  const Expr copies = (twice <= size).to(kReal) + ((twice > 0) & (twice < size)).to(kReal);
  return x.map([&](const Expr& part) { return part * copies; });
}

int64_t dft_axis(const Node& node) {
  const int64_t rank = node.input(0).rank();
  int64_t given = node.opset() < 20 ? node.integer("axis", 1) : -2;
  if (node.has_input(2)) {
    const Tensor value = node.constant_input(2);
    expect(value.count() == 1, "axis has ", value.count(), " elements, not 1");
    given = value.int_at(0);
  }
  const int64_t axis = normalize_axis(given, rank);
  expect(axis != rank - 1, "axis ", given, " is the one that holds the real and imaginary parts");
  return axis;
}

Results dft(const Node& node) {
  Builder& builder = node.builder();
  Complex x = complex_input(node);
  const int64_t axis = dft_axis(node);
  const int64_t last = x.real.rank() - 1;
  const bool inverse = node.flag("inverse");
  const bool gives_real = inverse && node.flag("onesided");
  const Dim natural = gives_real ? 2 * (x.real.dim(axis) - 1) : x.real.dim(axis);
  const Dim length = checked_length(node, node.has_input(1) ? node.input_dim(1) : natural, "dft_length");

  x = x.map([&](const Expr& part) { return move_axis(builder, part, axis, last); });
  if (gives_real) x = with_mirrored_bins(x, length);
  Complex y =
      fourier_transform(x, length, bin_count(length, !inverse && node.flag("onesided")), inverse ? 1 : -1);
  if (gives_real) y.imaginary.reset();
  return as_output(node, y.map([&](const Expr& part) {
    return move_axis(builder, inverse ? part / size_as(builder, length, kReal) : part, last, axis);
  }));
}

Results stft(const Node& node) {
  Builder& builder = node.builder();
  // PyTorch leaves out the last axis of a real signal.
  const Complex x = node.input(0).rank() == 2 ? Complex{node.expr(0).to(kReal)} : complex_input(node);
  expect(x.real.rank() == 2, "expected a signal of [batch, length, 1 or 2], but got ", node.input(0).type());
  const Dim samples = x.real.dim(1);
  const Dim hop = checked_length(node, node.input_dim(1), "frame_step");
  const Dim implied = node.has_input(2) ? node.input(2).count() : samples;
  const Dim length = checked_length(node, node.has_input(3) ? node.input_dim(3) : implied, "frame_length");
  builder.require(less_equal(length, samples), "a frame of {} is longer than the signal of {}",
                  {length, samples});

  const Dim count = floor_div(max(samples - length, 0), hop) + 1;
  const Expr positions =
      with_trailing_axes(iota(builder, count) * size_as(builder, hop), 1) + iota(builder, length);
  const Complex frames = x.map([&](const Expr& part) {
    const Expr frame = node.expr(builder.gather(part, positions, 1));
    return node.has_input(2) ? frame * node.expr(2).to(kReal).reshape({length}) : frame;
  });
  return as_output(node,
                   fourier_transform(frames, length, bin_count(length, node.flag("onesided", true)), -1));
}

Expr cosine_window(const Node& node, double constant, double first, double second) {
  const Dim size = node.input_dim(0);
  node.builder().require(less_equal(0, size), "the size {} is negative", {size});
  const Expr period = size_as(node.builder(), node.flag("periodic", true) ? size : size - 1, kReal);
  const Expr angle = iota(node.builder(), max(size, 0)).to(kReal) * kTurn / period;
  return (constant - first * angle.apply(Fn::kCos) + second * (2 * angle).apply(Fn::kCos))
      .to(node.dtype("output_datatype", DType::kF32));
}

Results hann_window(const Node& node) { return cosine_window(node, 0.5, 0.5, 0); }
Results hamming_window(const Node& node) { return cosine_window(node, 25.0 / 46, 21.0 / 46, 0); }
Results blackman_window(const Node& node) { return cosine_window(node, 0.42, 0.5, 0.08); }

Results mel_weight_matrix(const Node& node) {
  Builder& builder = node.builder();
  const Dim bands = checked_length(node, node.input_dim(0), "num_mel_bins");
  const Dim length = checked_length(node, node.input_dim(1), "dft_length");
  const auto number = [&](size_t position) {
    return node.expr(as_scalar(builder, node.input(position))).to(kReal);
  };
  // The mel scale, but for a factor that cancels.
  constexpr double kCornerHertz = 700;
  const Expr low = (number(3) / kCornerHertz).apply(Fn::kLog1p);
  const Expr step = ((number(4) / kCornerHertz).apply(Fn::kLog1p) - low) / size_as(builder, bands + 2, kReal);
  const auto corner = [&](int64_t which) {
    const Expr hertz =
        kCornerHertz * ((low + (iota(builder, bands).to(kReal) + which) * step).apply(Fn::kExp) - 1);
    return (size_as(builder, length + 1, kReal) * hertz / number(2)).apply(Fn::kFloor);
  };
  const Expr bin = with_trailing_axes(iota(builder, bin_count(length, true)).to(kReal), 1);
  const Expr peak = corner(1);
  const Expr foot = where(bin < peak, corner(0), corner(2));
  const Expr slope = where(equals(foot, peak), 0, maximum(1 - (bin - peak) / (foot - peak), 0));
  return where(equals(bin, peak), 1, slope).to(node.dtype("output_datatype", DType::kF32));
}

}  // namespace

OperatorTable signal_operators() {
  return {{"BlackmanWindow", blackman_window},    {"DFT", dft},
          {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
          {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft}};
}

}  // namespace dg::onnx
