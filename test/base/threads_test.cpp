#include "base/threads.hpp"

#include <gmock/gmock.h>

#include <atomic>
#include <thread>

#include "base/error.hpp"
#include "base/parallel.hpp"
#include "support/tensors.hpp"

namespace dg::test {
namespace {

constexpr int64_t kCostly = 1 << 20;

TEST(Threads, CallersSideBySideEachCoverTheirRangeOnce) {
  run_in_parallel(3, 3, [](size_t /*caller*/) {
    const ScopedThreads threads(4);
    for (int64_t count = 0; count < 200; ++count) {
      std::vector<int> visits(count);
      parallel_for(count, kCostly, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) ++visits[i];
      });
      ASSERT_THAT(visits, testing::Each(1));
    }
  });
}

TEST(Threads, OthersTakeOverTheShareOfAThreadThatIsHeldUp) {
  const ScopedThreads threads(2);
  std::atomic<int64_t> done = 0;
  parallel_for(8, kCostly, [&](int64_t begin, int64_t end) {
    while (begin == 0 && done < 7) std::this_thread::yield();
    done += end - begin;
  });
  EXPECT_EQ(done, 8);
}

TEST(Threads, TheFirstRangeThatFailsIsReported) {
  const ScopedThreads threads(4);
  const auto fail_from_five = [](int64_t begin, int64_t /*end*/) {
    if (begin >= 5) throw RunError() << "item " << begin;
  };
  for (int trial = 0; trial < 50; ++trial)
    ASSERT_THAT(error_of([&] { parallel_for(16, kCostly, fail_from_five); }), testing::EndsWith("item 5"));
}

}  // namespace
}  // namespace dg::test
