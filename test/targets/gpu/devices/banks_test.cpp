#include <map>
#include <set>

#include "targets/gpu/devices/bench.hpp"

// Whether the lanes that AMD's shared memory serves in one cycle read a tile from different banks.
namespace dg::gpu {
namespace {

constexpr int kChunkBytes = 16;

// For reads of 16 bytes: a cycle's lanes differ by any exclusive-or of these.
std::vector<int> lane_differences(const std::string& architecture) {
  if (architecture == "gfx950") return {1, 2, 12, 20};
  if (architecture == "gfx1201") return {1, 2, 4};
  return {1, 2, 20};
}

class Banks : public OnEachDevice {
 protected:
  // The chunk of shared memory that each lane of a wave reads first.
  std::vector<int32_t> chunks_read(int row_bytes, bool is_swizzled) const {
    const std::string text = cat("using Unit = ", bench->wave_size() == 64 ? "Mfma" : "Wmma",
                                 "; constexpr int kDepth = ", row_bytes, ", kSwizzled = ", +is_swizzled, R"(;
      DG_KERNEL(probe, kWaveSize, 2) {
        const Span<i8> bytes = {reinterpret_cast<i8*>(dynamic_shared()), 16 * kDepth};
        for (int i = thread_id(); i < bytes.size; i += kWaveSize) {
          const int place = kSwizzled ? i : Tile<i8, kDepth>::offset(i / kDepth, i % kDepth);
          *bytes.at(place, 1) = i / 16;
        }
        sync_block();
        global_pointer<i32>(words[0])[thread_id()] = Unit::load(Tile<i8, kDepth>{bytes}, Unit::down(), 0).v[0];
      })");
    Grid grid;
    grid.threads = bench->wave_size();
    grid.shared_bytes = size_t{16} * row_bytes;
    return bench->run(probe_source(text, "matrix_units"), grid, std::vector<int32_t>(bench->wave_size()));
  }

  static size_t most_in_one_bank(const std::vector<int32_t>& chunks) {
    std::vector<int> group = {0};
    for (const int difference : lane_differences(GetParam())) {
      for (const int lane : std::vector(group)) group.push_back(lane ^ difference);
    }
    size_t most = 0;
    for (size_t lane = 0; lane < chunks.size(); ++lane) {
      std::map<size_t, std::set<int32_t>> by_bank;
      for (const int other : group) {
        const int32_t chunk = chunks[lane ^ other];
        std::set<int32_t>& met = by_bank[chunk % group.size()];
        met.insert(chunk);
        most = std::max(most, met.size());
      }
    }
    return most;
  }
};
DG_TEST_ON(Banks, "gfx942", "gfx950", "gfx1100", "gfx1201");

TEST_P(Banks, ATileIsReadWithoutConflictsWhichPlainRowsWouldHave) {
  for (const int row_bytes : {4 * kChunkBytes, 8 * kChunkBytes}) {
    EXPECT_EQ(most_in_one_bank(chunks_read(row_bytes, true)), 1) << row_bytes;
    EXPECT_GT(most_in_one_bank(chunks_read(row_bytes, false)), 1) << row_bytes;
  }
}

}  // namespace
}  // namespace dg::gpu
