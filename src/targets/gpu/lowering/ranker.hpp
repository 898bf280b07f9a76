#pragma once

#include <string>

#include "targets/gpu/lowering/lowering.hpp"

namespace dg::gpu {

// How kernels/ranking.hpp is set up for the `wanted` best of `length` keys.
struct Ranker {
  Ranker(const PlanBuilder& plan, DType keys, const Dim& length, const Dim& wanted, bool largest);

  // An expression for a candidate's rank.
  std::string rank(const std::string& key, const std::string& position) const;
  // The template arguments of `emit_chunk` and `top_of_rows`.
  Terms arguments() const;

  std::string type;
  int64_t words;  // of a rank
  bool largest;
  int capacity;
  int threads;
  Dim chunks;  // over host symbols
};

// The k best keys of each row along `axis`.
struct Ordering {
  Dim length() const { return keys.shape[axis]; }
  Dim rows() const { return element_count(without_axes(keys.shape, {axis})); }
  Code key_at(ElementWriter& code, const Code& row, const Code& position) const;
  void store(ElementWriter& code, const Code& row, const Code& place, const Code& value,
             const Code& position) const;

  TensorType keys;
  int64_t axis = 0;
  Dim k;
  bool largest = false;
  std::function<Code(ElementWriter&, const Index&)> key;
  BufferId best = 0;
  BufferId order = 0;
  // What to store in `order` for a position, if not the position itself.
  std::function<Code(ElementWriter&, const Code&)> payload;
  // Integer keys may be known to lie in [0, limit).
  std::optional<Dim> limit;
};

// Adds the kernels of whichever method suits the true sizes.
void order_rows(Lowering& lowering, const Ordering& ordering);

// sort.cpp: whether sorting whole rows beats selecting from them, and that sort.
Dim is_worth_sorting(const PlanBuilder& plan, const Dim& rows, const Dim& length, const Dim& k);
void sort_rows(Lowering& lowering, const Ordering& ordering);

// select_topk.cpp: the same for one long row, which many blocks then read together.
bool is_worth_a_shortlist(const PlanBuilder& plan, const Dim& length, const Dim& wanted);
void rank_long_row(Lowering& lowering, Value keys, const Ordering& ordering);

}  // namespace dg::gpu
