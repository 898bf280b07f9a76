#include <thread>

#include "targets/gpu/devices/bench.hpp"

// What device.hpp promises. The tests of the HIP stand-in compile this file too, and are its "gpu".
namespace dg::gpu {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

class Queues : public OnEachDevice {
 protected:
  std::shared_ptr<const Kernel> load_append() const {
    return bench->load(probe_source(
        "DG_FLAT_KERNEL(probe, 1, 3) { *(i64*)words[0] = *(i64*)words[1] * 10 + *(i64*)words[2]; }"));
  }
};
DG_TEST_ON(Queues, "gfx90a", "gpu");

// cells[to] = cells[tens] * 10 + cells[ones]
std::function<void(Queue&)> append(const Kernel& kernel, const Allocation& cells, int to, int tens,
                                   int ones) {
  const auto at = [&](int cell) { return cells.span.address + cell * sizeof(int64_t); };
  return [&kernel, words = std::vector<uint64_t>{at(to), at(tens), at(ones)}](Queue& queue) {
    queue.launch(kernel, {}, words);
  };
}

TEST_P(Queues, AnUploadTakesItsBytesAtOnce) {
  // Many small ones outgrow the staging memory, and the last ones bypass it.
  std::vector<Allocation> allocations;
  for (const size_t bytes : {0, 1, 60000, 60000, 60000, 60000, 60000, 60000, 1000000}) {
    std::vector<uint8_t> source(bytes, allocations.size());
    allocations.push_back(bench->upload(source));
    std::ranges::fill(source, 99);
  }
  for (size_t i = 0; i < allocations.size(); ++i) {
    EXPECT_EQ(allocations[i].span.address % 256, 0);
    EXPECT_TRUE(bench->download<uint8_t>(allocations[i]) ==
                std::vector<uint8_t>(allocations[i].span.bytes, i));
  }
}

TEST_P(Queues, FillsAndCopiesPartsOfAllocations) {
  const Allocation from = bench->upload<uint8_t>({1, 2, 3, 4});
  const Allocation to = bench->device->allocate(5);
  bench->queue->fill(to.span, 9);
  bench->queue->copy({to.span.address + 1, 2}, {from.span.address + 2, 2});
  EXPECT_THAT(bench->download<uint8_t>(to), ElementsAre(9, 3, 4, 9, 9));
  EXPECT_THROW(bench->queue->copy(to.span, from.span), InternalError);
}

TEST_P(Queues, KernelsReadAndWritePinnedMemory) {
  const auto kernel = load_append();
  const Allocation pinned = bench->device->allocate_pinned(3 * sizeof(int64_t));
  auto* cells = reinterpret_cast<int64_t*>(pinned.host);
  cells[1] = 4;
  cells[2] = 2;
  append(*kernel, pinned, 0, 1, 2)(*bench->queue);
  bench->queue->wait();
  EXPECT_EQ(cells[0], 42);
}

TEST_P(Queues, TellsDeviceMemoryFromTheHosts) {
  const Allocation memory = bench->device->allocate(100);
  const std::vector<int> ordinary(100);
  EXPECT_TRUE(bench->device->holds(reinterpret_cast<void*>(memory.span.address + 99)));
  EXPECT_FALSE(bench->device->holds(bench->device->allocate_pinned(100).host));
  EXPECT_FALSE(bench->device->holds(ordinary.data()));
}

TEST_P(Queues, AReplayKeepsTheOrderOfItsTasksOnAnyQueue) {
  const auto kernel = load_append();
  const Allocation cells = bench->upload<int64_t>({1, 2, 0, 0, 0, 0, 0, 7});
  const auto clear = [&](Queue& queue) { queue.fill({cells.span.address + 16, 40}, 0); };
  const auto twice = [&](Queue& queue) {
    append(*kernel, cells, 3, 1, 0)(queue);
    append(*kernel, cells, 3, 3, 0)(queue);
  };
  // The order passes through a task that issues nothing; one edge is implied, and one given twice.
  const std::unique_ptr<Recording> recording =
      bench->queue->record({{clear, {}},
                            {append(*kernel, cells, 2, 0, 1), {0}},
                            {twice, {0}},
                            {[](Queue&) {}, {1, 2}},
                            {append(*kernel, cells, 4, 2, 3), {0, 3, 3}},
                            {append(*kernel, cells, 5, 2, 0), {1}},
                            {append(*kernel, cells, 7, 1, 1), {}}});
  EXPECT_THAT(bench->download<int64_t>(cells), ElementsAre(1, 2, 0, 0, 0, 0, 0, 7));
  const Bench other(bench->device);
  for (int replay = 0; replay < 20; ++replay) {
    other.queue->replay(*recording);
    ASSERT_THAT(other.download<int64_t>(cells), ElementsAre(1, 2, 12, 211, 331, 121, 0, 22));
  }
  EXPECT_EQ(bench->queue->counters().launches, 0);
  EXPECT_EQ(other.queue->counters().launches, 20 * 6);
  EXPECT_EQ(other.queue->counters().waits, 20);
}

TEST_P(Queues, ReplaysARecordingOfNothing) {
  bench->queue->replay(*bench->queue->record({}));
  bench->queue->replay(*bench->queue->record({{[](Queue&) {}, {}}}));
  bench->queue->wait();
  EXPECT_EQ(bench->queue->counters().launches, 0);
}

TEST_P(Queues, ABadRecordingLeavesTheQueueUsable) {
  const auto record_and_replay = [&](const Task& task) {
    bench->queue->replay(*bench->queue->record({task}));
  };
  EXPECT_THAT(error_of([&] { record_and_replay({[](Queue& queue) { queue.wait(); }, {}}); }),
              HasSubstr("a recorded task cannot wait"));
  EXPECT_THROW(record_and_replay({[](Queue&) {}, {0}}), InternalError);
  EXPECT_THAT(bench->download<int>(bench->upload<int>({5})), ElementsAre(5));
}

TEST_P(Queues, AKernelCanHaveAllOfTheSharedMemory) {
  const auto bytes = static_cast<uint32_t>(bench->device->compiler()->architecture().shared_bytes - 1024);
  const KernelSource source = probe_source(cat(R"(
    DG_KERNEL(probe, 64, 2) {
      DG_SHARED u8 fixed[1024];
      u8* last = dynamic_shared() + )",
                                               bytes - 64, R"(;
      last[thread_id()] = fixed[thread_id() * 16] = 21;
      sync_block();
      ((u8*)words[0])[thread_id()] = last[63 - thread_id()] + fixed[(63 - thread_id()) * 16];
    })"));
  EXPECT_THAT(bench->run(source, {.threads = 64, .shared_bytes = bytes}, std::vector<uint8_t>(64)), Each(42));
  EXPECT_THAT(
      error_of([&] { bench->run<uint8_t>(source, {.threads = 64, .shared_bytes = bytes + 2048}, {}); }),
      HasSubstr("bytes of shared memory, but"));
}

TEST_P(Queues, RunningOutOfMemoryLeavesTheDeviceUsable) {
  EXPECT_THAT(error_of([&] { return bench->device->allocate(size_t{1} << 50); }),
              HasSubstr("1125899906842624"));
  EXPECT_THAT(bench->download<int>(bench->upload<int>({5})), ElementsAre(5));
}

TEST_P(Queues, TimeWaitsForTheWork) {
  const auto kernel = load_append();
  const Allocation pinned = bench->device->allocate_pinned(sizeof(int64_t));
  auto* cell = reinterpret_cast<int64_t*>(pinned.host);
  *cell = 3;
  EXPECT_GT(bench->queue->time([&] { append(*kernel, pinned, 0, 0, 0)(*bench->queue); }), 0);
  EXPECT_EQ(*cell, 33);
}

TEST_P(Queues, ThreadsRecordAndReplaySideBySide) {
  const auto kernel = load_append();
  std::vector<int64_t> results(4);
  const auto work = [&](int64_t number) {
    const Bench own(bench->device);
    for (int round = 0; round < 20; ++round) {
      const Allocation cells = own.upload<int64_t>({number});
      const auto recording = own.queue->record({{append(*kernel, cells, 0, 0, 0), {}}});
      own.queue->replay(*recording);
      results[number] += own.download<int64_t>(cells)[0];
    }
  };
  {
    std::vector<std::jthread> threads;
    for (int number = 0; number < 4; ++number) threads.emplace_back(work, number);
  }
  EXPECT_THAT(results, ElementsAre(0, 220, 440, 660));
}

}  // namespace
}  // namespace dg::gpu
