#pragma once

#include "kernels/attention.hpp"
#include "kernels/exchange.hpp"
#include "kernels/parts.hpp"
#include "kernels/rows.hpp"

// Attention for a few queries, as in decoding. A block takes one query, and its threads share out the keys.
// Many keys are cut into parts, which the last of their blocks joins.
namespace dgk {

// `Lanes` threads share each key, and read `Width` elements at a time.
template <int Threads, int Lanes, int Width, int Unroll, class Problem>
class DecodeAttention {
  using T = typename Problem::Operand;
  using Index = typename Problem::Index;
  using Team = RowTeam<Threads, Threads / Lanes, false>;

  static constexpr int kKeysAtOnce = Threads / Lanes;
  static constexpr int kKeyVectors = (Problem::kKeyWidth / Width + Lanes - 1) / Lanes;
  static constexpr int kValueVectors = (Problem::kValueWidth / Width + Lanes - 1) / Lanes;
  static constexpr int kTotal = kValueVectors * Width;  // its place among the sums

  struct Largest {
    f32 value;
    DG_DEVICE Largest operator+(const Largest& other) const { return {math::fmax(value, other.value)}; }
  };

 public:
  static constexpr int kPartSize = Problem::kValueWidth + 2;

  DG_DEVICE DecodeAttention(const Problem& problem, Index row) : problem_(problem) {
    query_ = take_digit(row, problem.queries);
    head_ = row;
    load<Problem::kKeyWidth>(q_, problem.q, query_, true);
  }

  DG_DEVICE void take_keys(Index first, Index end) {
    DG_NO_UNROLL
    for (; first < end; first += Unroll * kKeysAtOnce) take_some(first + Team::along(), end);
    join_threads();
  }

  // `part` is null if these were all the keys; otherwise it gets the sums, the total and the largest score.
  DG_DEVICE void finish(f32* part) const {
    if (Team::along() != 0) return;
    const f32 factor = part != nullptr ? 1 : problem_.factor(sums_.v[kTotal]);
    DG_UNROLL
    for (int i = 0; i < kValueVectors; ++i) {
      if (column(i) >= Problem::kValueWidth) break;
      Vec<f32, Width> results;
      DG_UNROLL
      for (int j = 0; j < Width; ++j) results.v[j] = sums_.v[i * Width + j] * factor;
      if (part == nullptr) problem_.store(head_, query_, column(i), results);
      DG_UNROLL
      for (int j = 0; j < Width && part != nullptr; ++j) part[column(i) + j] = results.v[j];
    }
    if (part == nullptr || thread_id() != 0) return;
    part[Problem::kValueWidth] = sums_.v[kTotal];
    part[Problem::kValueWidth + 1] = largest_;
  }

  // In place of its own keys, takes what `finish` left for each part.
  DG_DEVICE void take_parts(Span<const f32> parts, int count) {
    largest_ = lowest<f32>();
    sums_ = {};
    for (int number = Team::along(); number < count; number += kKeysAtOnce) {
      const Span<const f32> part = parts.sub(number * kPartSize, kPartSize);
      rescale(math::fmax(largest_, part[kPartSize - 1]));
      const f32 power = Problem::power(part[kPartSize - 1] - Problem::shift(largest_));
      sums_.v[kTotal] += part[kPartSize - 2] * power;
      DG_UNROLL
      for (int i = 0; i < kTotal; ++i) {
        const int at = column(i / Width) + i % Width;
        if (at < Problem::kValueWidth) sums_.v[i] += part[at] * Problem::weight(power);
      }
    }
    join_threads();
  }

 private:
  DG_DEVICE static int column(int vector) { return (vector * Lanes + Team::across()) * Width; }

  template <int RowWidth, int Vectors, class From>
  DG_DEVICE void load(Vec<T, Width> (&to)[Vectors], const From& from, Index row, bool exists) const {
    DG_UNROLL
    for (int i = 0; i < Vectors; ++i) {
      to[i] = {};
      if (exists && column(i) < RowWidth)
        to[i] = from.data.template load<Width>(from.start(head_) + row * from.step + column(i));
    }
  }

  DG_DEVICE void rescale(f32 largest) {
    const f32 factor = Problem::power(largest_ - Problem::shift(largest));
    largest_ = largest;
    DG_UNROLL
    for (int i = 0; i <= kTotal; ++i) sums_.v[i] *= i == kTotal ? factor : Problem::weight(factor);
  }

  DG_DEVICE void join_threads() {
    Vec<Largest, 1> of_block = {{{largest_}}};
    Team::join(of_block);
    rescale(of_block.v[0].value);
    Team::join(sums_);
  }

  DG_DEVICE void take_some(Index first, Index end) {
    Vec<T, Width> keys[Unroll][kKeyVectors], values[Unroll][kValueVectors];
    DG_UNROLL
    for (int u = 0; u < Unroll; ++u) {
      const Index key = first + u * kKeysAtOnce;
      load<Problem::kKeyWidth>(keys[u], problem_.k, key, key < end);
      load<Problem::kValueWidth>(values[u], problem_.v, key, key < end);
    }
    f32 scores[Unroll], largest = largest_;
    DG_UNROLL
    for (int u = 0; u < Unroll; ++u) {
      f32 product = 0;
      DG_UNROLL
      for (int i = 0; i < kKeyVectors * Width; ++i)
        product =
            multiply_add(widen(q_[i / Width].v[i % Width]), widen(keys[u][i / Width].v[i % Width]), product);
      DG_UNROLL
      for (int distance = Lanes / 2; distance > 0; distance /= 2) product += shuffle_xor(product, distance);
      const Index key = first + u * kKeysAtOnce;
      const f32 score = problem_.score(head_, query_, least(key, end - 1), product);
      scores[u] = key < end ? score : lowest<f32>();
      largest = math::fmax(largest, scores[u]);
    }
    rescale(largest);
    DG_UNROLL
    for (int u = 0; u < Unroll; ++u) {
      const f32 power = Problem::power(scores[u] - Problem::shift(largest));
      sums_.v[kTotal] += power;
      DG_UNROLL
      for (int i = 0; i < kTotal; ++i)
        sums_.v[i] =
            multiply_add(Problem::weight(power), widen(values[u][i / Width].v[i % Width]), sums_.v[i]);
    }
  }

  const Problem& problem_;
  Index head_, query_;
  Vec<T, Width> q_[kKeyVectors];
  f32 largest_ = lowest<f32>();
  Vec<f32, kTotal + 1> sums_ = {};
};

// Up to `WholeKeys` keys are not worth cutting. `counters` has one for each query that may be cut.
template <int Threads, int Lanes, int Width, int Unroll, int WholeKeys, int MostParts, class Problem>
DG_DEVICE void decode_attention(const Problem& problem, Span<f32> of_parts, i64* counters) {
  using Index = typename Problem::Index;
  using Block = DecodeAttention<Threads, Lanes, Width, Unroll, Problem>;
  DG_SHARED bool is_last;
  const Index rows = problem.heads * problem.queries;
  const Parts parts = problem.keys <= WholeKeys
                          ? Parts{problem.keys, WholeKeys, 1}
                          : Parts::of(rows, problem.keys, Threads / Lanes * Unroll, MostParts);
  const Index count = Index(parts.count);
  for (Index task = block_id(); task < rows * count; task += block_count()) {
    Index row = task;
    const Index part = count == 1 ? 0 : take_digit(row, count);
    Block block(problem, row);
    block.take_keys(parts.first(part), parts.end(part));
    block.finish(count == 1 ? nullptr : of_parts.at(task * Block::kPartSize, Block::kPartSize));
    if (count == 1 || !arrives_last(counters + row, count, is_last)) continue;
    block.take_parts(
        {of_parts.at(row * count * Block::kPartSize, count * Block::kPartSize), count * Block::kPartSize},
        count);
    block.finish(nullptr);
  }
}

}  // namespace dgk
