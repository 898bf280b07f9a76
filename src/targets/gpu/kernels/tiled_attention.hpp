#pragma once

#include "kernels/attention.hpp"
#include "kernels/tile_copy.hpp"

// A block takes some queries of one head through all its keys, a tile at a time. The scores go from one
// product to the next in the registers of the wave that made them.
namespace dgk {

// Each of `Waves` waves has `WaveRows` queries. A head is cut into panels of `Depth` columns, padded with
// zeros.
template <class Problem, class Unit, int Waves, int WaveRows, int Keys, int Depth, int Stages, int LoadWidth>
class TiledAttention {
  using T = typename Problem::Operand;
  using Index = typename Problem::Index;
  using Panel = Tile<T, Depth>;
  using Pieces = TilePieces<Waves * kWaveSize, Depth, LoadWidth>;

  static constexpr int kRows = Waves * WaveRows;
  static constexpr int kKeyPanels = (Problem::kKeyWidth + Depth - 1) / Depth;
  static constexpr int kValuePanels = (Problem::kValueWidth + Depth - 1) / Depth;
  static constexpr int kLaneRows = WaveRows / Unit::kDown;
  static constexpr int kLaneKeys = Keys / Unit::kAcross;
  static constexpr int kLaneColumns = Depth / Unit::kAcross;
  static constexpr int kLookAhead = Stages - 1;
  using Scores = f32[kLaneRows][kLaneKeys];

  // Copies rows of a head into panels that follow one another. Rows beyond `count` are zeros.
  template <int Rows, int Width>
  class Copy {
   public:
    template <class From>
    DG_DEVICE void start(Panel to, const From& from, Index start, Index first, Index count) {
      // One offset and one test of 32 bits serve all pieces, which lie at fixed distances.
      const Index own = start + (first + Pieces::row(0)) * from.step + Pieces::depth();
      const auto left = i32(least<Index>(count - first, Rows)) - Pieces::row(0);
      for_each(to, [&](int piece, int down, int across, T* place) {
        copy_.start(piece, place, from.data, own + (down * from.step + across),
                    down < left && (Width % Depth == 0 || across + Pieces::depth() < Width));
      });
    }
    DG_DEVICE void land(Panel to) const {
      for_each(to, [&](int piece, int, int, T* place) { copy_.land(piece, place); });
    }

   private:
    static constexpr int kPanels = (Width + Depth - 1) / Depth;
    static constexpr int kEach = Pieces::template kCount<Rows>;

    template <class Visit>
    DG_DEVICE static void for_each(Panel to, const Visit& visit) {
      DG_UNROLL
      for (int panel = 0; panel < kPanels; ++panel) {
        Pieces::template for_each<Rows>(to.from(panel * Rows), [&](int i, T* place) {
          visit(panel * kEach + i, i * Pieces::kRowsAtOnce, panel * Depth, place);
        });
      }
    }

    TileCopy<T, LoadWidth, kPanels * kEach, false> copy_;
  };

 public:
  DG_DEVICE static Index row_tiles(const Problem& problem) { return (problem.queries + kRows - 1) / kRows; }

  DG_DEVICE TiledAttention(const Problem& problem, Span<T> shared, Index number)
      : problem_(problem), shared_{shared} {
    first_query_ = take_digit(number, row_tiles(problem)) * kRows;
    head_ = number;
    k_start_ = problem.k.start(head_);
    v_start_ = problem.v.start(head_);
    DG_UNROLL
    for (f32& largest : largest_) largest = lowest<f32>();
  }

  DG_DEVICE void run() {
    Copy<kRows, Problem::kKeyWidth> queries;
    queries.start(shared_, problem_.q, problem_.q.start(head_), first_query_, problem_.queries);
    queries.land(shared_);
    DG_UNROLL
    for (int stage = 0; stage < kLookAhead; ++stage) {
      if (stage == 0 || stage * Keys < problem_.keys) {
        start_copies(stage * Keys, stage);
        land_copies(stage);
      }
      end_copy_group();
    }

    int current = 0, next = kLookAhead;
    Index first_key = 0;
    DG_NO_UNROLL
    do {
      const bool more = first_key + kLookAhead * Keys < problem_.keys;
      await_copy_groups<kLookAhead - 1>();
      Unit::publish();
      sync_block();
      if (more) start_copies(first_key + kLookAhead * Keys, next);
      end_copy_group();
      take_keys(first_key, current);
      if (more) land_copies(next);
      current = current + 1 == Stages ? 0 : current + 1;
      next = next + 1 == Stages ? 0 : next + 1;
    } while ((first_key += Keys) < problem_.keys);
    store_results();
  }

 private:
  DG_DEVICE static int wave_row() { return thread_id() / kWaveSize * WaveRows; }
  DG_DEVICE Index query(int r) const { return first_query_ + wave_row() + r * Unit::kDown + Unit::down(); }
  DG_DEVICE Panel keys(int stage) const {
    return shared_.from(kKeyPanels * kRows + stage * (kKeyPanels + kValuePanels) * Keys);
  }
  DG_DEVICE Panel values(int stage) const { return keys(stage).from(kKeyPanels * Keys); }

  DG_DEVICE void start_copies(Index first_key, int stage) {
    keys_.start(keys(stage), problem_.k, k_start_, first_key, problem_.keys);
    values_.start(values(stage), problem_.v, v_start_, first_key, problem_.keys);
  }

  DG_DEVICE void land_copies(int stage) const {
    keys_.land(keys(stage));
    values_.land(values(stage));
  }

  template <class Join>
  DG_DEVICE static f32 across_row(f32 value, const Join& join) {
    DG_UNROLL
    for (int distance = 1; distance < Unit::kAcross; distance *= 2)
      value = join(value, shuffle_xor(value, distance * Unit::kAcrossStride));
    return value;
  }

  DG_DEVICE void take_keys(Index first_key, int stage) {
    Scores scores = {};
    Unit::settle(scores);
    DG_UNROLL
    for (int panel = 0; panel < kKeyPanels; ++panel)
      Unit::multiply(scores, shared_.from(panel * kRows + wave_row()), keys(stage).from(panel * Keys));
    Unit::settle(scores);
    first_key + Keys <= problem_.keys ? score<false>(scores, first_key) : score<true>(scores, first_key);
    DG_UNROLL
    for (int r = 0; r < kLaneRows; ++r) weigh_row(r, scores[r]);
    DG_UNROLL
    for (int panel = 0; panel < kValuePanels; ++panel)
      Unit::weigh(sums_[panel], scores, values(stage).from(panel * Keys));
    DG_UNROLL
    for (int panel = 0; panel < kValuePanels; ++panel) Unit::settle(sums_[panel]);
  }

  // Queries beyond the last repeat it.
  template <bool IsLast>
  DG_DEVICE void score(Scores& scores, Index first_key) const {
    DG_UNROLL
    for (int c = 0; c < kLaneKeys; ++c) {
      const Index key = first_key + column_of_sum<Unit>(c);
      DG_UNROLL
      for (int r = 0; r < kLaneRows; ++r) {
        scores[r][c] = IsLast && key >= problem_.keys
                           ? lowest<f32>()
                           : problem_.score(head_, least(query(r), problem_.queries - 1), key, scores[r][c]);
      }
    }
  }

  // Turns a row's scores into weights. Each lane keeps the total of its own.
  DG_DEVICE void weigh_row(int r, f32 (&scores)[kLaneKeys]) {
    const f32 before = largest_[r];
    DG_UNROLL
    for (const f32 score : scores) largest_[r] = math::fmax(largest_[r], score);
    largest_[r] = across_row(largest_[r], [](f32 a, f32 b) { return math::fmax(a, b); });
    const f32 shift = Problem::shift(largest_[r]);
    const f32 rescale = Problem::power(before - shift);
    totals_[r] *= rescale;
    DG_UNROLL
    for (f32& score : scores) {
      const f32 power = Problem::power(score - shift);
      totals_[r] += power;
      score = Problem::weight(power);
    }
    DG_UNROLL
    for (int i = 0; i < kValuePanels * kLaneColumns; ++i)
      sums_[i / kLaneColumns][r][i % kLaneColumns] *= Problem::weight(rescale);
  }

  DG_DEVICE void store_results() const {
    constexpr int kWidth = Problem::kStoreWidth;
    static_assert(Unit::kAdjacent % kWidth == 0);
    DG_UNROLL
    for (int r = 0; r < kLaneRows; ++r) {
      const f32 factor = problem_.factor(across_row(totals_[r], [](f32 a, f32 b) { return a + b; }));
      if (query(r) >= problem_.queries) continue;
      DG_UNROLL
      for (int i = 0; i < kValuePanels * kLaneColumns; i += kWidth) {
        const int column = i / kLaneColumns * Depth + column_of_sum<Unit>(i % kLaneColumns);
        Vec<f32, kWidth> results;
        DG_UNROLL
        for (int j = 0; j < kWidth; ++j)
          results.v[j] = sums_[i / kLaneColumns][r][i % kLaneColumns + j] * factor;
        if (Problem::kValueWidth % Depth == 0 || column < Problem::kValueWidth)
          problem_.store(head_, query(r), column, results);
      }
    }
  }

  const Problem& problem_;
  Panel shared_;  // the queries, and then each stage's keys and values
  Index head_, first_query_, k_start_, v_start_;
  Copy<Keys, Problem::kKeyWidth> keys_;
  Copy<Keys, Problem::kValueWidth> values_;
  f32 largest_[kLaneRows];
  f32 totals_[kLaneRows] = {};
  f32 sums_[kValuePanels][kLaneRows][kLaneColumns] = {};
};

template <class Unit, int Waves, int WaveRows, int Keys, int Depth, int Stages, int LoadWidth, class Problem>
DG_DEVICE void tiled_attention(const Problem& problem, int shared_bytes) {
  using T = typename Problem::Operand;
  using Block = TiledAttention<Problem, Unit, Waves, WaveRows, Keys, Depth, Stages, LoadWidth>;
  const Span<T> shared = {reinterpret_cast<T*>(dynamic_shared()), shared_bytes / static_cast<int>(sizeof(T))};
  for (typename Problem::Index number = block_id(); number < problem.heads * Block::row_tiles(problem);
       number += block_count()) {
    Block(problem, shared, number).run();
    sync_block();
  }
}

}  // namespace dgk
