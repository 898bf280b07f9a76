#include <bit>

#include "base/dtype.hpp"
#include "base/switches.hpp"
#include "targets/gpu/devices/probes.hpp"

namespace dg::gpu {
namespace {

using Platform = OnEachDevice;
DG_TEST_ON(Platform, "gfx90a", "sm_90", "gpu");

TEST_P(Platform, WaveOperationsStayWithinTheWave) {
  const std::vector<uint64_t> got =
      bench->run(wave_probe(), {.threads = 128}, std::vector<uint64_t>(128 * 8));
  const uint64_t wave = bench->wave_size();
  for (uint64_t id = 0; id < 128; ++id) {
    const uint64_t lane = id % wave;
    uint64_t votes = 0;
    for (uint64_t other = 0; other < wave; ++other) votes |= uint64_t{(id - lane + other) % 3 == 0} << other;
    ASSERT_EQ(
        std::vector(&got[id * 8], &got[id * 8] + 8),
        (std::vector<uint64_t>{votes, id - lane + 5, id ^ 17, lane < 2 ? id : id - 2, id ^ 1, 1, lane, 1}))
        << "thread " << id;
  }
}

TEST_P(Platform, AtomicsCombineAllBlocksOfAThreeDimensionalGrid) {
  const int64_t sum = -24 * (63 * 64 / 2);
  EXPECT_EQ(bench->run(atomics_probe(), {.blocks = {4, 3, 2}, .threads = 64}, std::vector<int64_t>(8)),
            (std::vector<int64_t>{sum, -23, 23LL << 40, (1 << 24) - 1, -23 * (1LL << 32), 23, 24, sum}));
}

TEST_P(Platform, CountsBitsOfZeroToo) {
  EXPECT_EQ(bench->run(bits_probe(), {}, std::vector<uint64_t>{0, ~0ULL, 0x300, 1ULL << 40}),
            (std::vector<uint64_t>{0x202000'404000, 0x000020'000040, 0x081602'083602, 0x202000'281701}));
}

TEST_P(Platform, RoundsToSixteenBitsAsTheHostDoes) {
  // Every exponent and sign, at and beside the ties of both types.
  std::vector<float> values;
  for (uint32_t top = 0; top < 512; ++top) {
    for (const uint32_t tie : {0x0U, 0x1000U, 0x3000U, 0x8000U, 0x18000U, 0x400000U, 0x7ff000U, 0x7f8000U}) {
      for (const int step : {-1, 0, 1})
        values.insert(values.end(), 2, std::bit_cast<float>((top << 23 | tie) + step));
    }
  }
  const std::vector<float> got = bench->run(rounding_probe(), {.threads = 256}, values);
  for (size_t i = 0; i < values.size(); ++i) {
    const float expected =
        i % 2 == 0 ? f16_to_float(float_to_f16(values[i])) : bf16_to_float(float_to_bf16(values[i]));
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(got[i])
                                     : std::bit_cast<uint32_t>(expected) == std::bit_cast<uint32_t>(got[i]))
        << values[i] << " became " << got[i] << ", not " << expected;
  }
}

template <class T>
void expect_accurate_math(const Bench& bench, const std::string& type) {
  const T epsilon = std::numeric_limits<T>::epsilon();
  const T x = 0.375;
  const T y = 2.5;
  const T a = 1 + 3 * epsilon;
  const T b = 1 - 3 * epsilon;
  std::vector<T> values = {x, y, a, b, b};
  values.resize(26);
  using namespace std;
  const std::vector<T> expected = {exp(x),   log1p(x - 1), log1p(x),  sqrt(x),  sin(x),
                                   cos(x),   tan(x),       asin(x),   acos(x),  atan(x),
                                   sinh(x),  cosh(x),      tanh(x),   asinh(x), acosh(y),
                                   atanh(x), erf(x),       2,         3,        2,
                                   y,        0.25,         pow(y, x), x / y,    -9 * epsilon * epsilon,
                                   0};
  const std::vector<T> got = bench.run(math_probe(type), {}, values);
  for (size_t i = 0; i < expected.size(); ++i) {
    EXPECT_NEAR(got[i], expected[i], 4 * epsilon * abs(expected[i])) << type << " result " << i;
  }
}

TEST_P(Platform, MathIsAccurateAndNotContracted) {
  expect_accurate_math<float>(*bench, "f32");
  expect_accurate_math<double>(*bench, "f64");
}

TEST_P(Platform, ACheckedKernelReportsABadAccessAndTheDeviceGoesOn) {
  const ScopedSwitch debug("GPU_DEBUG", "1");
  EXPECT_THAT(
      error_of([&] { bench->run(wave_probe(), {.threads = 128}, std::vector<uint64_t>(127 * 8)); }),
      testing::AllOf(
          testing::StartsWith("kernel probe"),
          testing::EndsWith("out of bounds access to 8 elements at offset 1016 of a span of size 1016")));
  EXPECT_EQ(bench->run(wave_probe(), {.threads = 128}, std::vector<uint64_t>(128 * 8))[1], 5);
}

}  // namespace
}  // namespace dg::gpu
