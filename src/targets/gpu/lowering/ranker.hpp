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

// Adds a kernel that stores the order of the k best keys of each row along `axis`, and the keys themselves.
// `key` writes the code for one.
void rank_rows(Lowering& lowering, const TensorType& keys, int64_t axis, const Dim& k, bool largest,
               const std::function<std::string(ElementWriter&, const Index&)>& key, BufferId best,
               BufferId order);

// select_topk.cpp: the same for one long row, which many blocks then read together.
bool is_worth_a_shortlist(const PlanBuilder& plan, const Dim& length, const Dim& wanted);
void rank_long_row(Lowering& lowering, const Instruction& topk);

}  // namespace dg::gpu
