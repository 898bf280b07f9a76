#include <array>
#include <cmath>
#include <limits>
#include <random>

#include "verify/cases/families.hpp"

namespace dg::cases {
namespace {

// The standard's distributions differ between libraries; its engines do not.
class Random {
 public:
  explicit Random(uint64_t seed) : engine_(seed) {}

  double fraction() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }
  int64_t between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
  }
  int64_t bits() { return static_cast<int64_t>(engine_()); }
  template <class List>
  auto pick(const List& list) {
    return list[engine_() % list.size()];
  }

 private:
  std::mt19937_64 engine_;
};

Fill each_element(const std::function<double(int64_t position, Random& random)>& number) {
  return [number](const Tensor& input, uint64_t seed) {
    Random random(seed);
    for (int64_t i = 0; i < input.count(); ++i) input.set_float(i, number(i, random));
  };
}

double extreme_float(Random& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
  // Among them are the ends of each float and integer type, and what lies just beyond.
  constexpr std::array kMagnitudes = {
      0.0,    0.0,    0.5,    1.0,    1.5,  2.0,     2.5,   3.0,   127.5, 255.5, 2049.0, 65504., 65520.,
      0x1p31, 0x1p32, 0x1p63, 0x1p64, 3e38, 0x1p-24, 1e-20, 1e-40, 1e300, 20.0,  100.0,  kNaN,   kInfinity};
  const double magnitude = random.fraction() < 0.5 ? random.pick(kMagnitudes) : 4 * random.fraction();
  return random.fraction() < 0.5 ? magnitude : -magnitude;
}

int64_t extreme_integer(DType dtype, Random& random) {
  const int64_t width = 8 * static_cast<int64_t>(size_of(dtype));
  const auto largest = static_cast<int64_t>(~uint64_t{0} >> (65 - width));
  const auto ends = std::to_array<int64_t>({0, 1, -1, largest, -largest, -largest - 1, width - 1, width});
  const double kind = random.fraction();
  if (kind < 0.4) return random.pick(ends);
  return kind < 0.8 ? random.between(-9, 9) : random.bits();
}

}  // namespace

Fill uniform(double low, double high) {
  return each_element([=](int64_t, Random& random) { return low + ((high - low) * random.fraction()); });
}

Fill whole(int64_t low, int64_t high) {
  return each_element([=](int64_t, Random& random) { return random.between(low, high); });
}

Fill chance(double probability) {
  return each_element([=](int64_t, Random& random) { return random.fraction() < probability ? 1 : 0; });
}

Fill extremes() {
  return [](const Tensor& input, uint64_t seed) {
    Random random(seed);
    for (int64_t i = 0; i < input.count(); ++i) {
      if (is_float(input.dtype())) {
        input.set_float(i, extreme_float(random));
      } else {
        input.set_int(
            i, is_integer(input.dtype()) ? extreme_integer(input.dtype(), random) : random.between(0, 1));
      }
    }
  };
}

Fill without_zero(const Fill& fill) {
  return [fill](const Tensor& input, uint64_t seed) {
    fill(input, seed);
    for (int64_t i = 0; i < input.count(); ++i) {
      if (input.float_at(i) == 0) input.set_int(i, 1);
    }
  };
}

Fill repeating(const std::vector<double>& values) {
  return each_element([values](int64_t position, Random&) { return values[position % values.size()]; });
}

Fill all(double value) { return repeating({value}); }

Fill ramp(double step, int64_t period) {
  return each_element(
      [=](int64_t position, Random&) { return static_cast<double>(position % period) * step; });
}

Fill boxes(int64_t canvas, int64_t side) {
  return [=](const Tensor& input, uint64_t seed) {
    Random random(seed);
    for (int64_t box = 0; box < input.count(); box += 4) {
      for (const int64_t at : {box, box + 1}) {
        const int64_t corner = random.between(0, 4 * canvas);
        input.set_float(at, static_cast<double>(corner) / 4);
        input.set_float(at + 2, static_cast<double>(corner + random.between(-side, 4 * side)) / 4);
      }
    }
  };
}

}  // namespace dg::cases
