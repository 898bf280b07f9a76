#pragma once

#include <optional>
#include <span>

#include "targets/gpu/kernels/loop_words.hpp"
#include "targets/gpu/plan/stage_plan.hpp"

namespace dg::gpu {

RunError failure_of(const SizeCheck& check, const SizeValues& sizes);

// What the table says of a run of a stage.
class Outcome {
 public:
  // `words` are those that follow the addresses. It binds the sizes that they hold.
  Outcome(const StagePlan& plan, const int64_t* words, SizeValues& sizes);

  // The order of the first size that outgrew its capacity, or of the first loop that was not given enough
  // rounds. The stage must then run again.
  std::optional<size_t> interruption() const { return interruption_; }
  // Throws the first fault or failed check, unless an interruption came before it.
  void throw_failure() const;
  // The most that a loop has made at a time.
  int64_t rounds_of(const PlannedLoop& loop) const {
    return std::max<int64_t>(words_of(loop).most_rounds, 1);
  }
  const dgk::LoopWords& words_of(const PlannedLoop& loop) const {
    return *reinterpret_cast<const dgk::LoopWords*>(words_ + loop.wish_slot - plan_.address_words());
  }

 private:
  int64_t word(size_t slot) const { return words_[slot - plan_.address_words()]; }
  std::optional<size_t> find_interruption() const;
  bool was_found_by(size_t order, const Dim& size) const;
  RunError within_loops(RunError error, size_t order) const;

  const StagePlan& plan_;
  const int64_t* words_;
  const SizeValues& sizes_;
  std::optional<size_t> interruption_;
};

}  // namespace dg::gpu
