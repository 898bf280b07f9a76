#include "targets/gpu/devices/bench.hpp"

// Each kernel here is broken on purpose, in a way that a GPU would often let pass.
namespace dg::gpu {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::Ne;

class Simulator : public OnEachDevice {
 protected:
  // The body sees `data`, a span of 128 ints that start as 0.
  std::vector<int> run(const std::string& body, Grid grid = {.threads = 128},
                       const std::string& macro = "DG_KERNEL") const {
    const KernelSource source = probe_source(
        cat(macro, "(probe, 128, 2) { const Span<i32> data{(i32*)words[0], i64(words[1])};\n", body, "}"));
    return bench->run(source, grid, std::vector<int>(128));
  }

  std::string failure(const std::string& body, Grid grid = {.threads = 128},
                      const std::string& macro = "DG_KERNEL") const {
    return error_of([&] { run(body, grid, macro); });
  }
};
DG_TEST_ON(Simulator, "gfx90a", "gfx1030");

TEST_P(Simulator, TrapsAnAccessOutsideASpan) {
  EXPECT_EQ(failure("data[thread_id() + 1] = 1;"),
            "kernel probe, block (0, 0, 0): thread 127: out of bounds access to 1 element at offset 128 of a "
            "span of size 128");
  EXPECT_THAT(failure("data[0] = data[i32(thread_id()) - 1];"), HasSubstr("at offset -1 "));
  EXPECT_THAT(failure("data.at(126, 3);"), HasSubstr("3 elements at offset 126"));
  EXPECT_THAT(failure("data.sub(8, 4)[4] = 1;"), HasSubstr("offset 4 of a span of size 4"));
  EXPECT_THAT(failure("data.store<4>(0, data.load<4>(2));"), HasSubstr("misaligned access to 4 elements"));
  EXPECT_THAT(failure("if (thread_id() == 9) trap(\"on purpose\");"), HasSubstr("thread 9: on purpose"));
  EXPECT_THAT(run("data[thread_id()] = 1; data.at(128, 0);"), Each(1));
}

TEST_P(Simulator, FailsOnADivergentBarrier) {
  EXPECT_THAT(failure("if (thread_id() == 70) return;\nsync_block();"),
              HasSubstr("divergent barrier: thread 0 is at the barrier on line 5, but thread 70 has ended"));
  EXPECT_THAT(failure("if (thread_id() < 64) sync_block();\nelse sync_block();"),
              AllOf(HasSubstr("divergent barrier"), HasSubstr("line 4"), HasSubstr("line 5")));
}

TEST_P(Simulator, FailsOnADivergentWaveOperation) {
  for (const char* body :
       {"if (lane_id() < 4) shuffle(1, 0);\nballot(true);", "if (lane_id() != 3) ballot(true);",
        "if (lane_id() == 0) sync_wave();\nsync_block();"}) {
    EXPECT_THAT(failure(body), HasSubstr("divergent wave operation")) << body;
  }
}

TEST_P(Simulator, AMissingBarrierGivesWrongValues) {
  const auto exchange = [&](int distance, const char* barrier) {
    return run(cat("DG_SHARED i32 cells[128]; cells[thread_id()] = 1;", barrier,
                   "data[thread_id()] = cells[thread_id() ^ ", distance, "];"));
  };
  EXPECT_THAT(exchange(64, "sync_block();"), Each(1));
  EXPECT_THAT(exchange(64, "sync_wave();"), Contains(Ne(1)));
  EXPECT_THAT(exchange(1, ""), Contains(Ne(1)));
}

TEST_P(Simulator, CodeThatAssumesAWaveOf32IsWrongOnAWaveOf64) {
  EXPECT_EQ(run("data[thread_id()] = pop_count(u32(ballot(thread_id() == 40)));")[40],
            bench->wave_size() == 32);
}

TEST_P(Simulator, BlocksWavesAndLanesRunInNoFixedOrder) {
  const Grid grid{.blocks = {40, 1, 1}, .threads = 128};
  const std::vector<int> blocks =
      run("if (thread_id() == 0) data[block_id()] = atomic_add(&data[127], 1);", grid);
  EXPECT_FALSE(std::is_sorted(blocks.begin(), blocks.begin() + 40));

  std::vector<int> first_threads =
      run("if (data[block_id()] == 0) data[block_id()] = 1 + thread_id();", grid);
  first_threads.resize(40);
  EXPECT_THAT(first_threads, AllOf(Contains(1), Contains(65), Contains(128)));
}

TEST_P(Simulator, FreshMemoryIsPoisoned) {
  EXPECT_THAT(bench->download<float>(bench->device->allocate(100)), Each(testing::IsNan()));
  // The second block must not see what the first one left.
  EXPECT_THAT(run(R"(DG_SHARED f32 fixed[128];
                     f32& dynamic = ((f32*)dynamic_shared())[thread_id()];
                     data[thread_id()] += (fixed[thread_id()] != 0) + (dynamic != 0);
                     fixed[thread_id()] = dynamic = 0;)",
                  {.blocks = {2, 1, 1}, .threads = 128, .shared_bytes = 512}),
              Each(4));
}

TEST_P(Simulator, RefusesWhatDoesNotMatchTheDeclaration) {
  const Grid grid{.threads = 128};
  EXPECT_THAT(failure("", {.threads = 64}), HasSubstr("declared with 128 threads"));
  EXPECT_THAT(failure("", {.blocks = {1, 70000, 1}, .threads = 128}),
              HasSubstr("cannot run as 1 x 70000 x 1"));
  EXPECT_THAT(failure("", {.blocks = {1 << 25, 1, 1}, .threads = 128}), HasSubstr("cannot run as"));
  EXPECT_THAT(failure("sync_block();", grid, "DG_FLAT_KERNEL"), HasSubstr("a flat kernel reached a barrier"));
  EXPECT_THAT(failure("DG_SHARED i32 sum; data[0] = ++sum;", grid, "DG_FLAT_KERNEL"),
              HasSubstr("declared flat, but has shared memory"));
  EXPECT_THAT(failure("DG_SHARED i32 big[20000]; data[0] = ++big[thread_id()];"),
              HasSubstr("needs 80000 bytes"));
  EXPECT_THAT(failure("dynamic_shared()[thread_id()] = 1;", {.threads = 128, .shared_bytes = 127}),
              HasSubstr("wrote past its 127 bytes"));
}

TEST(SimulatedQueue, RefusesACopyOutsideALiveAllocation) {
  const Bench bench;
  DeviceSpan span;
  {
    const Allocation memory = bench.device->allocate(64);
    span = memory.span;
    EXPECT_THAT(error_of([&] { bench.queue->fill({span.address + 1, 64}, 0); }), HasSubstr("not within"));
  }
  EXPECT_THAT(error_of([&] { bench.queue->fill(span, 0); }), HasSubstr("not within"));
}

TEST(SimulatedQueue, AMissingEdgeShowsInSomeReplay) {
  const Bench bench;
  const Allocation cell = bench.device->allocate(1);
  const auto write = [&](uint8_t byte) {
    return [&cell, byte](Queue& queue) { queue.fill(cell.span, byte); };
  };
  const auto recording = bench.queue->record({{write(1), {}}, {write(2), {}}});
  std::set<int> winners;
  for (int replay = 0; replay < 10; ++replay) {
    bench.queue->replay(*recording);
    winners.insert(bench.download<uint8_t>(cell)[0]);
  }
  EXPECT_EQ(winners.size(), 2);
}

}  // namespace
}  // namespace dg::gpu
