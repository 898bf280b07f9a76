#include "onnx/ops/fourier.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "onnx/lowering.hpp"
#include "onnx/ops/matrix.hpp"
#include "onnx/ops/repeat.hpp"

namespace dg::onnx {
namespace {

// The matrix of a direct transform grows with the square of its length.
constexpr int64_t kLongestDirectTransform = 512;

// `b` has both parts.
Complex multiply(const Complex& a, const Complex& b, Expr (*times)(const Expr&, const Expr&)) {
  if (!a.imaginary) return {times(a.real, b.real), times(a.real, *b.imaginary)};
  return {times(a.real, b.real) - times(*a.imaginary, *b.imaginary),
          times(a.real, *b.imaginary) + times(*a.imaginary, b.real)};
}

Complex operator*(const Complex& a, const Complex& b) {
  return multiply(a, b, [](const Expr& x, const Expr& y) { return x * y; });
}

// exp(sign * 2 pi i * steps / period). Whole turns are taken out in integers, which loses no digits.
Complex phase(const Expr& steps, const Expr& period, int sign) {
  const Expr angle =
      steps.apply(Fn::kRem, period).to(DType::kF64) * (sign * 2 * std::numbers::pi) / period.to(DType::kF64);
  return {angle.apply(Fn::kCos), angle.apply(Fn::kSin)};
}

// [rows, columns] of exp(sign * 2 pi i * row * column / length).
Complex roots_of_unity(Builder& builder, const Dim& rows, const Dim& columns, const Dim& length, int sign) {
  return phase(with_trailing_axes(iota(builder, rows), 1) * iota(builder, columns),
               size_as(builder, max(length, 1)), sign);
}

Complex cut_or_padded(const Complex& x, const Dim& length) {
  return x.map([&](const Expr& part) {
    return pad_axis(part.builder(), part, part.rank() - 1, 0, length - part.shape().back(),
                    part.builder().scalar(DType::kF64, 0));
  });
}

Complex first_values(const Complex& x, const Dim& count) {
  return x.map([&](const Expr& part) { return part.builder().slice(part, part.rank() - 1, 0, count); });
}

// The largest factor up to the square root and 65,536.
int64_t split_factor(int64_t length) {
  // Trying every factor of a huge prime would take minutes.
  constexpr double kLargestFactor = 1 << 16;
  auto factor = static_cast<int64_t>(std::min(std::sqrt(length), kLargestFactor));
  while (length % factor != 0) --factor;
  return factor;
}

// Cooley and Tukey: transform the columns of a [first, second] matrix, turn them, and transform the rows.
Complex factored_transform(const Complex& x, int64_t first, int64_t second, int sign) {
  Builder& builder = x.real.builder();
  const int64_t last = x.real.rank() - 1;
  const Shape batch = axes_of(x.real.shape(), 0, last);
  const auto swapped = [&](const Expr& part) { return move_axis(builder, part, last, last + 1); };
  const Complex columns =
      x.map([&](const Expr& part) { return swapped(part.reshape(joined(batch, {first, second}))); });
  const Complex turned = fourier_transform(columns, first, first, sign) *
                         roots_of_unity(builder, second, first, first * second, sign);
  return fourier_transform(turned.map(swapped), second, second, sign).map([&](const Expr& part) {
    return builder.reshape(swapped(part), x.real.shape());
  });
}

// One pass of Stockham's radix-2 FFT, on the real and imaginary parts. It joins pairs of transforms of
// 2^pass points, and leaves its results in order.
Values stockham_pass(const Expr& pass, const Values& parts, int sign) {
  Builder& builder = pass.builder();
  const Complex x = {{builder, parts[0]}, Expr(builder, parts[1])};
  const Dim length = x.real.shape().back();
  const auto at = [&](const Expr& positions) {
    return x.map([&](const Expr& part) { return builder.gather(part, positions, part.rank() - 1); });
  };
  const Expr span = size_as(builder, 1).apply(Fn::kShiftLeft, pass);
  const Expr position = iota(builder, length);
  const Expr source = position.apply(Fn::kShiftRight, pass + 1) * span + (position & (span - 1));
  const Complex even = at(source);
  const Complex odd = at(source + size_as(builder, floor_div(length, 2))) * phase(position, span * 2, sign);
  return {even.real + odd.real, *even.imaginary + *odd.imaginary};
}

struct PowerOfTwo {
  Dim exponent;
  Dim value;
};

// The least that is above `bound`, which is positive.
PowerOfTwo power_of_two_above(Builder& builder, const Dim& bound) {
  // The half keeps the logarithm away from whole numbers, where its last digit would matter.
  const Expr exponent =
      ((size_as(builder, bound, DType::kF64) + 0.5).apply(Fn::kLog) / std::numbers::ln2).apply(Fn::kCeil);
  const Expr value = (exponent * std::numbers::ln2).apply(Fn::kExp).apply(Fn::kRound);
  return {max(builder.as_dim(exponent.to(DType::kI64)), 0),
          clamp(builder.as_dim(value.to(DType::kI64)), bound, 2 * bound)};
}

// `x` has both parts.
Complex power_of_two_transform(const Complex& x, const PowerOfTwo& length, int sign) {
  if (length.value.is_constant()) return fourier_transform(x, length.value, length.value, sign);
  Builder& builder = x.real.builder();
  const Values parts =
      repeat(builder, length.exponent, {x.real, *x.imaginary}, {},
             [&](const Expr& pass, const Values& values) { return stockham_pass(pass, values, sign); });
  return {{builder, parts[0]}, Expr(builder, parts[1])};
}

// Bluestein: as 2jk = j^2 + k^2 - (k - j)^2, a transform of any length is a convolution with a chirp. That is
// a product of transforms whose length may be rounded up to a power of two.
Complex chirp_transform(const Complex& x, const Dim& length, const Dim& bins, int sign) {
  Builder& builder = x.real.builder();
  const auto chirp = [&](const Expr& k, int direction) {
    return phase(k * k, size_as(builder, max(2 * length, 1)), direction);
  };
  const PowerOfTwo padded = power_of_two_above(builder, max(length + bins - 2, 1));
  const Expr position = iota(builder, padded.value);
  const Expr lag =
      where(position < size_as(builder, bins), position, size_as(builder, padded.value) - position);
  const Complex filter = power_of_two_transform(chirp(lag, -sign), padded, -1).map([&](const Expr& part) {
    return part / size_as(builder, padded.value, DType::kF64);
  });
  const Complex signal = cut_or_padded(x * chirp(iota(builder, length), sign), padded.value);
  const Complex convolved =
      power_of_two_transform(power_of_two_transform(signal, padded, -1) * filter, padded, 1);
  return first_values(convolved, bins) * chirp(iota(builder, bins), sign);
}

}  // namespace

Complex Complex::map(const std::function<Value(const Expr&)>& step) const {
  Complex result = {{real.builder(), step(real)}};
  if (imaginary) result.imaginary = Expr(real.builder(), step(*imaginary));
  return result;
}

Complex fourier_transform(const Complex& x, const Dim& length, const Dim& bins, int sign) {
  const Complex sized = cut_or_padded(x, length);
  if (length.interval().max <= kLongestDirectTransform) {
    return multiply(sized, roots_of_unity(x.real.builder(), length, bins, length, sign),
                    [](const Expr& a, const Expr& b) { return matrix_product(a, b, {.exact = true}); });
  }
  const int64_t first = length.is_constant() ? split_factor(length.constant()) : 1;
  if (first == 1) return chirp_transform(sized, length, bins, sign);
  return first_values(factored_transform(sized, first, length.constant() / first, sign), bins);
}

}  // namespace dg::onnx
