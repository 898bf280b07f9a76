#pragma once

#include <memory>
#include <set>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "runtime/backend.hpp"
#include "runtime/schedule.hpp"

namespace dg {

// Goes through the stages with no device and no data, and adds up what they would take. A size from data is
// `assumed_size` or as near as its bound allows, and a loop that data would end makes that many trips.
class DryRunner : public StageRunner {
 public:
  DryRunner(const StagedModule& staged, const Backend& backend, int64_t assumed_size);

  void begin(const RunOptions& /*options*/) override {}
  void start(size_t stage, std::span<const Tensor> inputs, SizeValues& sizes, Memory results) override;
  void wait(SizeValues& /*sizes*/) override { ++waits_; }
  std::vector<Tensor> take_results(const SizeValues& sizes) override;
  Tensor stack(DType dtype, const Extents& extents, std::span<const Tensor> items) override;
  // Without the inputs' bytes.
  RunStats stats() const override;

  int64_t distinct_kernels() const { return std::ssize(kernels_); }
  bool follows_data() const { return follows_data_; }

 private:
  int64_t assumed_value(const Dim& symbol, const SizeValues& sizes);
  std::shared_ptr<void> hold(size_t bytes);

  const StagedModule& staged_;
  const Backend& backend_;
  int64_t assumed_size_;
  std::unordered_map<Dim, int64_t> trips_;  // by the condition of a loop, since it last ended

  size_t last_stage_ = 0;
  std::vector<std::shared_ptr<void>> outputs_;
  std::set<std::string_view> kernels_;
  int64_t launches_ = 0;
  int64_t waits_ = 0;
  bool follows_data_ = false;
  size_t weight_bytes_ = 0;
  std::vector<size_t> stage_bytes_;
  std::shared_ptr<size_t> held_bytes_ = std::make_shared<size_t>(0);  // by the tensors between stages
  size_t most_held_bytes_ = 0;
};

}  // namespace dg
