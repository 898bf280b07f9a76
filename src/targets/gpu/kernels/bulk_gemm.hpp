#pragma once

#include "kernels/bulk_copy.hpp"
#include "kernels/lane_sums.hpp"

// A matrix product or a convolution on Hopper. A block stays for many tiles. One producer thread keeps the
// bulk copy engine filling a ring of stages, so a tile's first loads overlap the epilogue before it. With
// several teams of consumers, one multiplies while the others are in their epilogues.
namespace dgk {

template <int Rows, int Columns, int Depth, int Groups, int Teams, int Stages, int Run, int Registers,
          int Shifts, int ShiftsAtOnce, int Dilation>
struct BulkTiling {
  static constexpr int kRows = Rows, kColumns = Columns, kDepth = Depth, kStages = Stages;
  static constexpr int kGroups = Groups;  // the warpgroups of a team, which share a tile's rows
  static constexpr int kTeams = Teams;
  static constexpr int kRun = Run;  // the map of the weights permutes the filters into such runs
  static constexpr int kRegisters =
      Registers;  // that each consumer takes from the producer's warpgroup, or 0
  // The taps along the last axis that one load of pixels serves, each `Dilation` rows further on. With more
  // than one, a tile's rows run through the padding of that axis too, and the results there are dropped.
  static constexpr int kShifts = Shifts, kDilation = Dilation;
  static constexpr int kShiftsAtOnce = ShiftsAtOnce;  // whose weights share a stage
};

// The engine reads zeros beyond the input. For a convolution with a fill, this has what the taps there should
// have added: a row of sums for each number of taps that may be cut off at each end of each axis.
struct BorderSums {
  Span<const i32> sums;
  i32 most_cut[2][2];
};

template <class Index>
struct BulkOperands {
  const void* x_map;
  const void* weight_map;
  Index pitch;  // the rows of a tile from one line of the result to the next
  BorderSums border;
  // A tensor like the sums that the epilogue reads, as a residual; or none.
  Span<const u8> streamed;
  int streamed_element_bytes;
};

template <class Tiling, class Problem>
class BulkGemm {
  using T = typename Problem::Operand;
  using Index = typename Problem::Index;
  using Panel = Tile<T, Tiling::kDepth>;

  static constexpr int kRank = Problem::Shape::kRank;
  static constexpr int kRows = Tiling::kRows, kColumns = Tiling::kColumns, kDepth = Tiling::kDepth;
  static constexpr int kGroups = Tiling::kGroups, kTeams = Tiling::kTeams, kStages = Tiling::kStages;
  static constexpr int kGroupThreads = 128;
  static constexpr int kBlocksOfRows = kRows / kGroups / 64;
  static constexpr bool kIsPitched = Tiling::kShifts > 1;
  // Pixels have a ring of their own, since one load of them lasts for several stages of weights.
  static constexpr int kStagesOfLoad = Tiling::kShifts / Tiling::kShiftsAtOnce;
  static constexpr int kPixelSlots = (kStages + 2 * kStagesOfLoad - 2) / kStagesOfLoad;
  static constexpr int kPixels = kRows + (Tiling::kShifts - 1) * Tiling::kDilation;
  static constexpr int kSlotRows = (kPixels + 7) / 8 * 8, kStageRows = Tiling::kShiftsAtOnce * kColumns;
  static constexpr int kAllRows = kStages * kStageRows + kPixelSlots * kSlotRows;

  using Sums = LaneSums<Problem, Wgmma, 2, kColumns / 4, Tiling::kRun, kIsPitched>;

  struct Barriers {
    Barrier full[kStages];
    Barrier empty[kStages];
    Barrier turn[kTeams];  // the team before has issued its last products
  };

  // A place in a ring.
  template <u32 Size>
  struct Cursor {
    u32 place = 0;
    u32 parity = 0;

    DG_DEVICE void advance(u32 steps) {
      place += steps;
      parity ^= place / Size & 1;
      place %= Size;
    }
    DG_DEVICE void advance() {
      if (++place == Size) *this = {0, parity ^ 1};
    }
  };

  struct Place {
    typename Problem::Shape::RowTile rows;
    Index group, first_filter;
  };

 public:
  DG_DEVICE BulkGemm(const Problem& problem, const BulkOperands<Index>& operands)
      : problem_(problem), operands_(operands) {}

  DG_DEVICE void run() const {
    if (thread_id() == 0) {
      for (int stage = 0; stage < kStages; ++stage) {
        barriers().full[stage].start(1);
        barriers().empty[stage].start(4 * kGroups);
      }
      for (Barrier& turn : barriers().turn) turn.start(4 * kGroups);
      Wgmma::publish();
    } else if (thread_id() == kWaveSize) {
      prefetch_map(operands_.x_map);
      prefetch_map(operands_.weight_map);
    }
    sync_block();
    const int group = shuffle(thread_id() / kGroupThreads, 0);
    if (group == kGroups * kTeams) {
      if constexpr (Tiling::kRegisters > 0) set_registers<kGroups * kTeams == 3 ? 32 : 40, false>();
      if (thread_id() % kGroupThreads < kWaveSize) produce();
    } else {
      if constexpr (Tiling::kRegisters > 0) set_registers<Tiling::kRegisters, true>();
      consume(group / kGroups, group % kGroups);
    }
  }

 private:
  DG_DEVICE static Panel shared() { return {{reinterpret_cast<T*>(dynamic_shared()), kAllRows * kDepth}}; }
  DG_DEVICE static Panel weights(u32 stage, int shift) {
    return shared().from(stage * kStageRows + shift * kColumns);
  }
  DG_DEVICE static Panel pixels(u32 slot) { return shared().from(kStages * kStageRows + slot * kSlotRows); }
  DG_DEVICE static Barriers& barriers() {
    return *reinterpret_cast<Barriers*>(dynamic_shared() + kAllRows * kDepth * sizeof(T));
  }

  DG_DEVICE const auto& shape() const { return problem_.shape; }
  DG_DEVICE const auto& last_axis() const { return shape().axes[kRank == 2 ? 1 : 0]; }
  DG_DEVICE i32 chunks() const { return (shape().channels + kDepth - 1) / kDepth; }
  DG_DEVICE i32 loads() const { return shape().taps() / Tiling::kShifts * chunks(); }
  DG_DEVICE u32 column_tiles() const { return (shape().filters + kColumns - 1) / kColumns; }

  DG_DEVICE u32 tiles() const {
    Index row_tiles = shape().row_tiles(kRows);
    if (kIsPitched && row_tiles > 0) {
      const Index lines = shape().batch * (kRank == 2 ? shape().axes[0].output : 1);
      row_tiles = (lines * operands_.pitch + kRows - 1) / kRows;
    }
    return u32(row_tiles) * u32(shape().groups) * column_tiles();
  }

  DG_DEVICE Place place_of(u32 tile) const {
    Place place;
    place.first_filter = tile % column_tiles() * kColumns;
    place.group = tile / column_tiles() % u32(shape().groups);
    const Index number = tile / column_tiles() / u32(shape().groups);
    place.rows = {0, number * kRows, shape().rows() - 1};
    if constexpr (Problem::Shape::kGrouped) place.rows = shape().row_tile(number, kRows);
    return place;
  }

  // Where the first tap of a row lies.
  DG_DEVICE Pixel pixel_of(Index row) const {
    Pixel pixel = {};
    if constexpr (kRank > 0)
      pixel.x = take_digit(row, operands_.pitch) * last_axis().stride - last_axis().pad;
    if constexpr (kRank > 1) {
      const auto& axis = shape().axes[0];
      pixel.y = take_digit(row, axis.output) * axis.stride - axis.pad;
    }
    pixel.image = row;
    return pixel;
  }

  // The producer is ahead of the consumers, so the lines are in the L2 cache when they ask.
  DG_DEVICE void prefetch_streamed(const Place& place) const {
    constexpr int kLine = 128;
    const int size = operands_.streamed_element_bytes;
    if (kIsPitched || size == 0) return;
    const Index columns = least<Index>(kColumns, shape().filters - place.first_filter);
    DG_NO_UNROLL
    for (Index row = place.rows.first + lane_id();
         row <= least<Index>(place.rows.first + kRows - 1, place.rows.last); row += kWaveSize) {
      const i64 first =
          (i64(row) * shape().row_size() + place.group * shape().filters + place.first_filter) * size;
      for (int at = 0; at < columns * size; at += kLine) prefetch_line(operands_.streamed.at(first + at, 1));
    }
  }

  DG_DEVICE void produce() const {
    constexpr int kRowBytes = kDepth * sizeof(T);
    Cursor<kStages> stage;
    Cursor<kPixelSlots> slot;
    const u32 count = tiles();
    for (u32 tile = block_id(); tile < count; tile += block_count()) {
      const Place place = place_of(tile);
      prefetch_streamed(place);
      const Pixel pixel = pixel_of(place.rows.first);
      const i32 filters =
          ((place.rows.matrix + place.group) * shape().filters + place.first_filter) / (4 * Tiling::kRun);
      DG_NO_UNROLL
      for (u32 load = 0; load < u32(loads()); ++load, slot.advance()) {
        const u32 tap = load / chunks() * Tiling::kShifts, channel = load % chunks() * kDepth;
        DG_UNROLL
        for (int first = 0; first < Tiling::kShifts; first += Tiling::kShiftsAtOnce, stage.advance()) {
          barriers().empty[stage.place].await(stage.parity ^ 1);
          if (lane_id() != 0) continue;
          Barrier& full = barriers().full[stage.place];
          full.arrive((kStageRows + (first == 0 ? kPixels : 0)) * kRowBytes);
          if (first == 0)
            copy_input(slot.place, full, i32(place.group * shape().channels) + channel, pixel, tap);
          DG_UNROLL
          for (int shift = 0; shift < Tiling::kShiftsAtOnce; ++shift) {
            copy_row_groups(weights(stage.place, shift).elements.data, operands_.weight_map, full,
                            (tap + first + shift) * i32(shape().channels) + channel, filters);
          }
        }
      }
    }
    let_later_kernels_start();
  }

  DG_DEVICE void copy_input(u32 slot, Barrier& full, i32 channel, const Pixel& pixel, u32 tap) const {
    T* const to = pixels(slot).elements.data;
    if constexpr (kRank == 0) {
      copy_rows(to, operands_.x_map, full, channel, pixel.image);
    } else {
      const u32 across = last_axis().taps;
      copy_pixels(to, operands_.x_map, full, channel, pixel, tap % across * last_axis().dilation,
                  tap / across * shape().axes[0].dilation);
    }
  }

  DG_DEVICE void add_border(const Sums& lanes, typename Sums::Sums& sums) const {
    const BorderSums& border = operands_.border;
    DG_UNROLL
    for (int r = 0; r < 2; ++r) {
      const auto anchor = shape().anchor(lanes.row_inside(r));
      i32 kind = 0;
      DG_UNROLL
      for (int a = 0; a < kRank; ++a) {
        const auto& axis = shape().axes[a];
        const Index outside[] = {-anchor.at[a],
                                 anchor.at[a] + (axis.taps - 1) * axis.dilation - axis.input + 1};
        DG_UNROLL
        for (int end = 0; end < 2; ++end) {
          const Index cut = (greatest<Index>(outside[end], 0) + axis.dilation - 1) / axis.dilation;
          kind = kind * (border.most_cut[a][end] + 1) + i32(least<Index>(cut, border.most_cut[a][end]));
        }
      }
      if (kind != 0)
        lanes.add_to_row(sums[r], border.sums.sub(kind * shape().row_size(), shape().row_size()));
    }
  }

  DG_DEVICE void consume(int team, int group) const {
    const int wave_row = group * kBlocksOfRows * 64 + thread_id() / kWaveSize % 4 * 16;
    Cursor<kStages> stage;
    Cursor<kPixelSlots> slot;
    const auto skip_tiles = [&](int count) {
      stage.advance(count * loads() * kStagesOfLoad);
      slot.advance(count * loads());
    };
    skip_tiles(team);
    u32 turns = 0;
    const u32 count = tiles();
    for (u32 tile = block_id() + team * block_count(); tile < count; tile += kTeams * block_count()) {
      const Place place = place_of(tile);
      const auto lanes = [&](int block) {
        return Sums{problem_,           place.rows.first + wave_row + 64 * block,
                    place.rows.last,    place.group * shape().filters,
                    place.first_filter, shape().filters % kColumns != 0,
                    operands_.pitch,    last_axis().output};
      };
      typename Problem::Sum sums[kBlocksOfRows][2][kColumns / 4] = {};
      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) {
        if (kStartsFromBias<T>) lanes(block).add_start(sums[block]);
        if constexpr (Problem::kFill != 0 && kRank > 0) add_border(lanes(block), sums[block]);
        Wgmma::settle(sums[block]);
      }
      // A barrier tells only two phases apart, so a team must not look ahead of the others.
      if (kTeams > 1 && tile != block_id()) barriers().turn[team].await(turns++ & 1);

      // With several groups of products in one pass of this loop, ptxas 13.0 moves the epilogue's first
      // instructions above the last wait.
      u32 earlier = 0;
      i32 step = 0, first = 0;
      DG_NO_UNROLL
      do {
        barriers().full[stage.place].await(stage.parity);
        begin_wgmma_group();
        DG_UNROLL
        for (int i = 0; i < Tiling::kShiftsAtOnce * kBlocksOfRows; ++i) {
          const int shift = i / kBlocksOfRows, block = i % kBlocksOfRows;
          Wgmma::issue(sums[block],
                       pixels(slot.place).from(wave_row + 64 * block + (first + shift) * Tiling::kDilation),
                       weights(stage.place, shift));
        }
        end_wgmma_group();
        await_wgmma_groups<1>();
        if (step > 0) release(barriers().empty[earlier]);
        earlier = stage.place;
        stage.advance();
        first = kStagesOfLoad == 1 || first + Tiling::kShiftsAtOnce == Tiling::kShifts
                    ? 0
                    : first + Tiling::kShiftsAtOnce;
        if (first == 0) slot.advance();
      } while (++step < loads() * kStagesOfLoad);
      if (kTeams > 1) release(barriers().turn[(team + 1) % kTeams]);
      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) Wgmma::settle(sums[block]);
      release(barriers().empty[earlier]);
      skip_tiles(kTeams - 1);

      DG_UNROLL
      for (int block = 0; block < kBlocksOfRows; ++block) {
        if (!kStartsFromBias<T>) lanes(block).add_start(sums[block]);
        lanes(block).finish(sums[block]);
      }
    }
  }

  // Once for each wave.
  DG_DEVICE static void release(Barrier& barrier) {
    if (lane_id() == 0) barrier.arrive();
  }

  const Problem& problem_;
  const BulkOperands<Index>& operands_;
};

template <class Tiling, class Problem>
DG_DEVICE void bulk_gemm(const Problem& problem, const BulkOperands<typename Problem::Index>& operands) {
  BulkGemm<Tiling, Problem>(problem, operands).run();
}

}  // namespace dgk
