#include <random>

#include "targets/gpu/devices/bench.hpp"

namespace dg::gpu {
namespace {

using Block = OnEachDevice;
DG_TEST_ON(Block, "gfx90a", "gfx1030", "sm_90", "gpu");

std::vector<uint64_t> random_words(size_t count) {
  std::mt19937_64 random(count);
  std::vector<uint64_t> words(count);
  for (uint64_t& word : words) word = random();
  return words;
}

// Composing maps x -> a x + b is associative and not commutative, so any change of order shows.
struct Map {
  uint32_t a = 1;
  uint32_t b = 0;
  bool operator==(const Map&) const = default;
};

TEST_P(Block, ScanAndReduceKeepTheOrderOfTheThreads) {
  for (const uint32_t threads : {64, 256, 1024}) {
    const KernelSource source = probe_source(cat("constexpr int kThreads = ", threads, R"(;
      struct Map { u32 a = 1, b = 0; };
      DG_KERNEL(probe, kThreads, 2) {
        const Span<Map> maps{(Map*)words[0], i64(words[1])};
        const auto then = [](Map f, Map g) { return Map{g.a * f.a, g.a * f.b + g.b}; };
        const Map own = maps[thread_id()];
        for (int again = 0; again < 2; ++again) {
          maps[thread_id()] = block_exclusive_scan<kThreads>(own, Map{}, then, maps[kThreads + thread_id()]);
          maps[2 * kThreads + thread_id()] = block_reduce<kThreads>(own, then);
        }
      })"),
                                             "block");
    std::vector<Map> maps;
    for (const uint64_t word : random_words(3 * threads))
      maps.push_back({uint32_t(word) | 1, uint32_t(word >> 32)});
    std::vector<Map> expected;
    Map total;
    for (uint32_t i = 0; i < threads; ++i) {
      expected.push_back(total);
      total = {maps[i].a * total.a, maps[i].a * total.b + maps[i].b};
    }
    expected.resize(3 * threads, total);
    EXPECT_TRUE(bench->run(source, {.threads = threads}, maps) == expected) << threads << " threads";
  }
}

TEST_P(Block, ReducesTypesNarrowerThanAWord) {
  const KernelSource source = probe_source(R"(
    DG_KERNEL(probe, 192, 2) {
      u8* bytes = (u8*)words[0];
      bytes[thread_id()] = block_reduce<192>(bytes[thread_id()], [](u8 a, u8 b) { return a > b ? a : b; });
    })",
                                           "block");
  std::vector<uint8_t> bytes(192, 3);
  bytes[190] = 200;
  EXPECT_THAT(bench->run(source, {.threads = 192}, bytes), testing::Each(200));
}

template <class Key>
void expect_sorts(const Bench& bench, uint32_t threads, uint32_t count) {
  const KernelSource source = probe_source(
      cat("using Key = u", 8 * sizeof(Key), "; constexpr int kThreads = ", threads, ", kCount = ", count, R"(;
    DG_KERNEL(probe, kThreads, 2) {
      Key* keys = (Key*)dynamic_shared();
      for (int i = thread_id(); i < kCount; i += kThreads) keys[i] = ((Key*)words[0])[i];
      block_sort_descending<kThreads, kCount>(keys);
      for (int i = thread_id(); i < kCount; i += kThreads) ((Key*)words[0])[i] = keys[i];
    })"),
      "block");
  std::vector<Key> keys;
  // Some keys are equal, and many differ in their lower half only.
  for (const uint64_t word : random_words(count))
    keys.push_back(Key(word % 31) << (4 * sizeof(Key) + 20) | word % 97);
  const std::vector<Key> sorted =
      bench.run(source, {.threads = threads, .shared_bytes = uint32_t(count * sizeof(Key))}, keys);
  std::ranges::sort(keys, std::greater());
  EXPECT_TRUE(sorted == keys) << count << " keys of " << sizeof(Key) << " bytes, " << threads << " threads";
}

TEST_P(Block, SortsInPlace) {
  expect_sorts<uint64_t>(*bench, 64, 64);
  expect_sorts<uint64_t>(*bench, 256, 512);
  expect_sorts<uint64_t>(*bench, 1024, 1024);
  expect_sorts<__uint128_t>(*bench, 64, 256);
  expect_sorts<__uint128_t>(*bench, 1024, 4096);
}

}  // namespace
}  // namespace dg::gpu
