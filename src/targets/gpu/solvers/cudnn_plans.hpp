#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "base/tensor.hpp"
#include "targets/gpu/solvers/cudnn_backend.hpp"

// From cuDNN's operations to something that can be executed.
namespace dg::gpu::cudnn {

// Of f32 or a half type, aligned to 16 bytes, and yet to be finalized.
Descriptor start_tensor(int64_t id, DType dtype, const Extents& extents, const Extents& strides);

// The plan of that rank among those whose engine is acceptable, or the last one if there are fewer.
Descriptor find_plan(void* handle, const std::vector<Descriptor>& operations,
                     const std::function<bool(const Descriptor& engine)>& is_acceptable, int rank);

// The tensors' addresses by their ids. Null ones are left out.
Descriptor variant_pack(const std::vector<std::pair<int64_t, void*>>& tensors, void* workspace);

}  // namespace dg::gpu::cudnn
