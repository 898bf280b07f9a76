#pragma once

#include "kernels/contraction.hpp"

// What the attention kernels share. The scores are never stored: each row keeps its largest score so far, and
// rescales its sums whenever that grows.
namespace dgk {

// As the IR's.
enum class Zeroed { kNone, kMasked, kUndefined };

// `score(head, query, key, product)` and `store(head, query, column, results)` are generated.
template <int KeyWidth, int ValueWidth, int StoreWidth, Zeroed Rows, class IndexType, class Q, class K,
          class V, class Score, class Store>
struct Attention {
  using Operand = typename Q::Element;
  using Index = IndexType;
  static constexpr int kKeyWidth = KeyWidth, kValueWidth = ValueWidth, kStoreWidth = StoreWidth;

  Index heads;  // of all items of the batch
  Index queries;
  Index keys;
  Q q;
  K k;
  V v;
  Score score;
  Store store;

  // What is subtracted from a row's scores.
  DG_DEVICE static f32 shift(f32 largest) { return largest == lowest<f32>() ? 0 : largest; }

  // Weights that are rounded to a half type need no more than the fast function gives.
  DG_DEVICE static f32 power(f32 exponent) {
    return kIsHalf<Operand> ? math::fast::exp(exponent) : math::exp(exponent);
  }

  // Where NaN weights become 0, they must not reach the sums; the row's total still shows them.
  DG_DEVICE static f32 weight(f32 power) { return Rows == Zeroed::kUndefined ? math::fmax(power, 0) : power; }

  // What a row's sums are multiplied by. A factor of 0 keeps the NaN of a value, as weights of 0 would.
  DG_DEVICE f32 factor(f32 total) const {
    const bool is_zeroed =
        total == 0 ? Rows != Zeroed::kNone || keys == 0 : Rows == Zeroed::kUndefined && total != total;
    return is_zeroed ? 0 : 1 / total;
  }
};

template <int KeyWidth, int ValueWidth, int StoreWidth, Zeroed Rows, class Index, class Q, class K, class V,
          class Score, class Store>
DG_DEVICE auto attention(i64 heads, i64 queries, i64 keys, Q q, K k, V v, Score score, Store store) {
  return Attention<KeyWidth, ValueWidth, StoreWidth, Rows, Index, Q, K, V, Score, Store>{
      Index(heads), Index(queries), Index(keys), q, k, v, score, store};
}

// One thread for each result. The tuner checks all other kernels against it.
template <int Threads, class Problem>
DG_DEVICE void direct_attention(const Problem& problem) {
  using Index = typename Problem::Index;
  for_each_item<Threads>(problem.heads * problem.queries * Problem::kValueWidth, [&](Index head) {
    const Index column = take_digit<Index>(head, Problem::kValueWidth);
    const Index query = take_digit(head, problem.queries);
    const Index q = problem.q.start(head) + query * problem.q.step;
    const Index k = problem.k.start(head);
    const Index v = problem.v.start(head) + column;
    f32 largest = lowest<f32>(), total = 0, sum = 0;
    for (Index key = 0; key < problem.keys; ++key) {
      f32 product = 0;
      for (int i = 0; i < Problem::kKeyWidth; ++i)
        product = multiply_add(widen(problem.q.data[q + i]),
                               widen(problem.k.data[k + key * problem.k.step + i]), product);
      const f32 score = problem.score(head, query, key, product);
      const f32 before = largest;
      largest = math::fmax(largest, score);
      const f32 rescale = math::exp(before - Problem::shift(largest));
      const f32 power = math::exp(score - Problem::shift(largest));
      total = total * rescale + power;
      sum = sum * Problem::weight(rescale) +
            Problem::weight(power) * widen(problem.v.data[v + key * problem.v.step]);
    }
    problem.store(head, query, column, {{sum * problem.factor(total)}});
  });
}

// Writes NaN over the rows whose scores are all minus infinity, for which a library has left zeros. Nearly
// every other row is told by its first result.
template <int Threads, class Problem, class Results>
DG_DEVICE void unzero_masked_rows(const Problem& problem, const Results& results) {
  using Index = typename Problem::Index;
  for_each_item<Threads>(problem.heads * problem.queries, [&](Index head) {
    const Index query = take_digit(head, problem.queries);
    const f32 first = widen(results.data[results.start(head) + query * results.step]);
    if (first < 0 || first > 0) return;
    const Index q = problem.q.start(head) + query * problem.q.step;
    for (Index key = 0; key < problem.keys; ++key) {
      const Index k = problem.k.start(head) + key * problem.k.step;
      f32 product = 0;
      for (int i = 0; i < Problem::kKeyWidth; ++i)
        product = multiply_add(widen(problem.q.data[q + i]), widen(problem.k.data[k + i]), product);
      if (problem.score(head, query, key, product) != lowest<f32>()) return;
    }
    for (int column = 0; column < Problem::kValueWidth; ++column)
      problem.store(head, query, column, {{bit_cast<f32>(0x7fc00000U)}});
  });
}

}  // namespace dgk
