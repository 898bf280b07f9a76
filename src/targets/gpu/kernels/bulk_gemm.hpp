#pragma once

#include "kernels/bulk_copy.hpp"
#include "kernels/lane_sums.hpp"

// A matrix product on Hopper. A block stays for many tiles. One producer thread keeps the bulk copy engine
// filling a ring of stages, so a tile's first loads overlap the epilogue before it. With two teams of
// consumers, one multiplies while the other is in its epilogue.
namespace dgk {

// A team has `Groups` warpgroups, which share a tile's rows. `Registers` is what each of their threads takes
// from the producer's warpgroup, or 0. The map of the weights permutes the filters into runs of `Run`.
template <class Problem, int Rows, int Columns, int Groups, int Teams, int Stages, int Run, int Registers>
class BulkGemm {
  using T = typename Problem::Operand;
  using Index = typename Problem::Index;

  static constexpr int kDepth = 128 / sizeof(T);
  static constexpr int kGroupThreads = 128;
  static constexpr int kBlocksOfRows = Rows / Groups / 64;
  static constexpr int kStageElements = (Rows + Columns) * kDepth;

  struct Barriers {
    Barrier full[Stages];
    Barrier empty[Stages];
    Barrier turn[Teams];  // the team before has issued its last products
  };

  // A place in the ring.
  struct Cursor {
    u32 stage = 0;
    u32 parity = 0;

    DG_DEVICE void advance(u32 steps = 1) {
      stage += steps;
      parity ^= stage / Stages & 1;
      stage %= Stages;
    }
  };

 public:
  DG_DEVICE static void run(const Problem& problem, const void* x_map, const void* weight_map) {
    if (thread_id() == 0) {
      for (int stage = 0; stage < Stages; ++stage) {
        barriers().full[stage].start(1);
        barriers().empty[stage].start(4 * Groups);
      }
      for (Barrier& turn : barriers().turn) turn.start(4 * Groups);
      Wgmma::publish();
    } else if (thread_id() == kWaveSize) {
      prefetch_map(x_map);
      prefetch_map(weight_map);
    }
    sync_block();
    const int group = shuffle(thread_id() / kGroupThreads, 0);
    if (group == Groups * Teams) {
      if constexpr (Registers > 0) set_registers<Groups * Teams == 3 ? 32 : 40, false>();
      if (thread_id() % kGroupThreads < kWaveSize) produce(problem, x_map, weight_map);
    } else {
      if constexpr (Registers > 0) set_registers<Registers, true>();
      consume(problem, group / Groups, group % Groups);
    }
  }

 private:
  DG_DEVICE static Tile<T, kDepth> stage_tile(u32 stage) {
    return {{reinterpret_cast<T*>(dynamic_shared()) + stage * kStageElements, kStageElements}};
  }
  DG_DEVICE static Barriers& barriers() {
    return *reinterpret_cast<Barriers*>(dynamic_shared() + Stages * kStageElements * sizeof(T));
  }

  DG_DEVICE static i32 steps(const Problem& problem) {
    return (problem.shape.channels + kDepth - 1) / kDepth;
  }
  DG_DEVICE static u32 column_tiles(const Problem& problem) {
    return (problem.shape.filters + Columns - 1) / Columns;
  }
  DG_DEVICE static u32 tiles(const Problem& problem) {
    return u32(problem.shape.row_tiles(Rows)) * column_tiles(problem);
  }
  DG_DEVICE static auto rows_of(const Problem& problem, u32 tile) {
    const auto& shape = problem.shape;
    const Index number = tile / column_tiles(problem);
    using RowTile = decltype(shape.row_tile(0, 0));
    return shape.kGrouped ? shape.row_tile(number, Rows) : RowTile{0, number * Rows, shape.batch - 1};
  }

  DG_DEVICE static void produce(const Problem& problem, const void* x_map, const void* weight_map) {
    Cursor at;
    const u32 count = tiles(problem);
    for (u32 tile = block_id(); tile < count; tile += block_count()) {
      const auto rows = rows_of(problem, tile);
      const i32 row = rows.first;
      const i32 group = rows.matrix * (problem.shape.filters / 4 / Run) +
                        tile % column_tiles(problem) * (Columns / 4 / Run);
      DG_NO_UNROLL
      for (i32 step = 0; step < steps(problem); ++step, at.advance()) {
        barriers().empty[at.stage].await(at.parity ^ 1);
        if (lane_id() != 0) continue;
        Barrier& full = barriers().full[at.stage];
        full.arrive(kStageElements * sizeof(T));
        copy_rows(stage_tile(at.stage).elements.data, x_map, full, step * kDepth, row);
        copy_row_groups(stage_tile(at.stage).from(Rows).elements.data, weight_map, full, step * kDepth,
                        group);
      }
    }
  }

  DG_DEVICE static void consume(const Problem& problem, int team, int group) {
    const int wave_row = group * kBlocksOfRows * 64 + thread_id() / kWaveSize % 4 * 16;
    Cursor at;
    at.advance(team * steps(problem));
    u32 turns = 0;
    const u32 count = tiles(problem);
    for (u32 tile = block_id() + team * block_count(); tile < count; tile += Teams * block_count()) {
      const auto rows = rows_of(problem, tile);
      const auto lane_sums = [&](int block) {
        return LaneSums<Problem, Wgmma, 2, Columns / 4, Run>{problem,
                                                             rows.first + wave_row + 64 * block,
                                                             rows.last,
                                                             0,
                                                             Index(tile % column_tiles(problem) * Columns),
                                                             problem.shape.filters % Columns != 0};
      };
      typename Problem::Sum sums[kBlocksOfRows][2][Columns / 4] = {};
      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) {
        if (kStartsFromBias<T>) lane_sums(block).add_start(sums[block]);
        Wgmma::settle(sums[block]);
      }
      // A barrier tells only two phases apart, so a team must not look ahead of the other.
      if (Teams > 1 && tile != block_id()) barriers().turn[team].await(turns++ & 1);

      u32 earlier = 0;
      i32 step = 0;
      DG_NO_UNROLL
      do {
        barriers().full[at.stage].await(at.parity);
        begin_wgmma_group();
        DG_UNROLL
        for (int block = 0; block < kBlocksOfRows; ++block)
          Wgmma::issue(sums[block], stage_tile(at.stage).from(wave_row + 64 * block),
                       stage_tile(at.stage).from(Rows));
        end_wgmma_group();
        await_wgmma_groups<1>();
        if (step > 0) release(barriers().empty[earlier]);
        earlier = at.stage;
        at.advance();
      } while (++step < steps(problem));
      if (Teams > 1) release(barriers().turn[(team + 1) % Teams]);
      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) Wgmma::settle(sums[block]);
      release(barriers().empty[earlier]);
      at.advance((Teams - 1) * steps(problem));

      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) {
        if (!kStartsFromBias<T>) lane_sums(block).add_start(sums[block]);
        lane_sums(block).finish(sums[block]);
      }
    }
  }

  // Once for each wave.
  DG_DEVICE static void release(Barrier& barrier) {
    if (lane_id() == 0) barrier.arrive();
  }
};

template <int Rows, int Columns, int Groups, int Teams, int Stages, int Run, int Registers, class Problem>
DG_DEVICE void bulk_gemm(const Problem& problem, const void* x_map, const void* weight_map) {
  BulkGemm<Problem, Rows, Columns, Groups, Teams, Stages, Run, Registers>::run(problem, x_map, weight_map);
}

}  // namespace dgk
