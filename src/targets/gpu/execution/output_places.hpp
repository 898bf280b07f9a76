#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "targets/gpu/execution/compiled_stage.hpp"

namespace dg::gpu {

// Where one run of a stage writes its outputs, and where they are then copied.
class OutputPlaces {
 public:
  struct Wishes {
    Memory results = Memory::kDevice;
    std::map<size_t, Tensor> buffers;  // the caller's
    std::vector<Tensor> inputs;        // which kernels read where they lie
    bool may_run_again = false;        // the caller's memory must then stay as it is
  };
  using Allocate = std::function<Allocation(size_t bytes, Memory)>;

  OutputPlaces() = default;
  // It binds the stage's `is_in_place` symbols.
  OutputPlaces(const CompiledStage& stage, const Wishes& wishes, SizeValues& sizes, const Allocate& allocate);

  void add_addresses(std::vector<uint64_t>& ports) const;
  // To follow the stage's steps.
  void queue_copies(Queue& queue) const;
  bool fills_buffers() const { return fills_buffers_; }
  const Allocation& result(size_t position) const { return places_[position].result; }

 private:
  struct Place {
    Allocation written, result;
    size_t copied_bytes = 0;
  };

  std::vector<Place> places_;
  bool fills_buffers_ = true;
};

}  // namespace dg::gpu
