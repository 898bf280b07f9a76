#include "base/switches.hpp"
#include "targets/gpu/devices/hip/hip.hpp"
#include "targets/gpu/devices/probes.hpp"
#include "targets/gpu/hip/stand_in/control.hpp"

namespace dg::gpu {
namespace {

using hip_stand_in::calls_of;
using hip_stand_in::take_breaches;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Holds for every test in this program.
class StrictRuntime : public testing::Environment {
 public:
  void SetUp() override {
    backend_.emplace("GPU_BACKEND", "hip");
    ASSERT_EQ(open_gpu()->info().name, "stand-in");
  }

  void TearDown() override {
    EXPECT_THAT(take_breaches(), IsEmpty());
    EXPECT_THAT(hip_stand_in::live_objects(), IsEmpty());
    backend_.reset();
  }

 private:
  std::optional<ScopedSwitch> backend_;
};

const testing::Environment* const kEnvironment = testing::AddGlobalTestEnvironment(new StrictRuntime);

KernelSource increment() { return probe_source("DG_FLAT_KERNEL(probe, 1, 2) { ++*(i32*)words[0]; }"); }

// Returns how many graphs were launched.
int expect_replay_works(const Bench& bench) {
  const auto kernel = bench.load(increment());
  const Allocation cell = bench.upload<int>({40});
  const auto issue = [&](Queue& queue) {
    queue.launch(*kernel, {}, std::vector<uint64_t>{cell.span.address, 1});
  };
  const int before = calls_of("hipGraphLaunch");
  bench.queue->replay(*bench.queue->record({{issue, {}}, {issue, {}}, {issue, {0}}}));
  EXPECT_THAT(bench.download<int>(cell), ElementsAre(43));
  EXPECT_EQ(bench.queue->counters().launches, 3);
  return calls_of("hipGraphLaunch") - before;
}

TEST(HipDevice, ListsAndChoosesGpus) {
  const BackendStatus status = survey_backends().back();
  ASSERT_EQ(status.devices.size(), 2);
  EXPECT_THAT(status.devices[1].versions, HasSubstr("gfx1030:xnack-, HIP 6.2, hipRTC"));
  EXPECT_EQ(status.devices[1].compute_units, 110);
  EXPECT_EQ(status.devices[1].memory_bytes, size_t{1} << 32);
  EXPECT_EQ(open_gpu(1), open_gpu(1));
  EXPECT_EQ(error_of([] { open_gpu(2); }), "there is no GPU 2 (hip: the driver finds 2)");
}

TEST(HipDevice, UsesTwoGpusFromOneThread) {
  const Bench first(open_gpu(0));
  const Bench second(open_gpu(1));
  EXPECT_EQ(second.wave_size(), 32);
  EXPECT_EQ(expect_replay_works(second), 1);
  EXPECT_EQ(expect_replay_works(first), 1);
}

TEST(HipDevice, RecordsForTheDefaultStream) {
  Bench bench(open_gpu());
  bench.queue = bench.device->make_queue(nullptr);
  EXPECT_EQ(expect_replay_works(bench), 1);
}

TEST(HipDevice, LaunchesInOrderAndSaysSoOnceIfCaptureFails) {
  testing::internal::CaptureStderr();
  for (const char* function : {"hipStreamBeginCapture", "hipStreamUpdateCaptureDependencies",
                               "hipModuleLaunchKernel", "hipGraphInstantiateWithFlags", "hipGraphGetNodes"}) {
    hip_stand_in::fail_next_call_of(function);
    EXPECT_EQ(expect_replay_works(Bench(open_gpu())), 0) << function;
  }
  const std::string said = testing::internal::GetCapturedStderr();
  EXPECT_THAT(said, HasSubstr("one by one, which is slower than a graph: hipStreamBeginCapture failed"));
  EXPECT_EQ(std::ranges::count(said, '\n'), 1);
}

TEST(HipDevice, RunsOnRocm5WithoutGraphs) {
  hip_stand_in::set_version(5, 7);
  const Bench bench(hip::make_device(0));
  EXPECT_EQ(expect_replay_works(bench), 0);
  EXPECT_TRUE(bench.device->holds(reinterpret_cast<void*>(bench.device->allocate(1).span.address)));
  EXPECT_FALSE(bench.device->holds(bench.device->allocate_pinned(1).host));
  EXPECT_FALSE(bench.device->holds(&bench));
  hip_stand_in::set_version(6, 2);
}

// One task makes the first cell 1, and each of seven others makes its own one more than that.
std::vector<int> fan_out(const Bench& bench) {
  const auto kernel =
      bench.load(probe_source("DG_FLAT_KERNEL(probe, 1, 2) { *(i32*)words[0] = *(i32*)words[1] + 1; }"));
  const Allocation cells = bench.upload(std::vector<int>(8));
  std::vector<Task> tasks;
  for (size_t cell = 0; cell < 8; ++cell) {
    const std::vector<uint64_t> words = {cells.span.address + (cell * sizeof(int)), cells.span.address};
    tasks.push_back({[=](Queue& queue) { queue.launch(*kernel, {}, words); }, std::vector<size_t>(cell > 0)});
  }
  const int before = calls_of("hipGraphLaunch");
  bench.queue->replay(*bench.queue->record(tasks));
  EXPECT_EQ(calls_of("hipGraphLaunch") - before, 1);
  return bench.download<int>(cells);
}

TEST(HipDevice, KeepsItsOrderOnReleasesThatDropEdges) {
  const std::vector<int> right = {1, 2, 2, 2, 2, 2, 2, 2};
  const Bench branching(hip::make_device(0));
  EXPECT_EQ(fan_out(branching), right);
  for (const auto& [major, minor] : {std::pair(6, 3), std::pair(7, 2)}) {
    hip_stand_in::set_version(major, minor);
    EXPECT_NE(fan_out(branching), right) << "it still takes the runtime for 6.2";
    EXPECT_EQ(fan_out(Bench(hip::make_device(0))), right);
  }
  hip_stand_in::set_version(6, 2);
}

TEST(HipDevice, AnErrorNamesTheCall) {
  const Bench bench(open_gpu());
  hip_stand_in::fail_next_call_of("hipStreamSynchronize");
  EXPECT_EQ(error_of([&] { bench.queue->wait(); }), "hipStreamSynchronize failed: hipErrorUnknown");
}

TEST(HipDevice, ReportsTheFaultOfACheckedKernelOnce) {
  const ScopedSwitch debug("GPU_DEBUG", "1");
  const Bench bench(open_gpu());
  const auto kernel = bench.load(bits_probe());
  const Allocation words = bench.upload<uint64_t>({0, 0, 0, 0});
  const auto launch = [&](uint64_t size) {
    bench.queue->launch(*kernel, {}, std::vector{words.span.address, size});
  };
  EXPECT_THAT(error_of([&] { launch(3); }), HasSubstr("out of bounds"));
  launch(4);
  EXPECT_EQ(expect_replay_works(Bench(open_gpu())), 0);
}

// The rest misuse the device, to show that the stand-in notices.

TEST(HipStandIn, DoesNothingBeforeTheWait) {
  const Bench bench(open_gpu());
  const Allocation pinned = bench.device->allocate_pinned(1);
  bench.queue->fill(pinned.span, 1);
  EXPECT_NE(*pinned.host, std::byte{1});
  bench.queue->wait();
  EXPECT_EQ(*pinned.host, std::byte{1});
}

TEST(HipStandIn, NoticesAnAllocationOrAWaitDuringCapture) {
  const Bench bench(open_gpu());
  std::ignore = bench.queue->record({{[&](Queue&) { std::ignore = bench.device->allocate(1); }, {}}});
  std::ignore = bench.queue->record({{[&](Queue&) { bench.queue->wait(); }, {}}});
  EXPECT_THAT(take_breaches(), ElementsAre("hipMalloc: an allocation during a capture",
                                           "hipStreamSynchronize: a wait during a capture"));
}

TEST(HipStandIn, NoticesFreedMemoryAndTheWrongKindOfPointer) {
  const Bench bench(open_gpu());
  const auto kernel = bench.load(increment());
  int ordinary = 0;
  const uint64_t freed = bench.device->allocate(4).span.address;
  for (const uint64_t address : {freed, reinterpret_cast<uint64_t>(&ordinary)}) {
    bench.queue->launch(*kernel, {}, std::vector<uint64_t>{address, 1});
    EXPECT_THROW(bench.queue->wait(), DeviceError);
  }
  EXPECT_THAT(take_breaches(),
              ElementsAre(HasSubstr("use of freed memory"), HasSubstr("the host's ordinary memory")));
}

TEST(HipStandIn, NoticesALeakAndTheHostReadingDeviceMemory) {
  const Allocation memory = open_gpu()->allocate(4);
  EXPECT_THAT(hip_stand_in::live_objects(), ElementsAre("allocation"));
  EXPECT_DEATH(std::printf("%d", *reinterpret_cast<int*>(memory.span.address)), "");
}

}  // namespace
}  // namespace dg::gpu
