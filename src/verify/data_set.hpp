#pragma once

#include <filesystem>
#include <vector>

#include "base/tensor.hpp"

// ONNX's test layout: a folder of input_K.pb and output_K.pb. Each may be a .npy instead.
namespace dg {

// The folder itself if it holds tensors; otherwise its test_data_set_N, in the order of N. Throws InputError
// if there are neither.
std::vector<std::filesystem::path> find_data_sets(const std::filesystem::path& folder);

// ROLE_0, ROLE_1 and so on, as far as they go.
std::vector<Tensor> read_numbered_tensors(const std::filesystem::path& folder, const std::string& role);

enum class TensorFormat : uint8_t { kNpy, kPb };

// Makes the folder if need be.
void write_numbered_tensors(const std::filesystem::path& folder, const std::string& role,
                            const std::vector<Tensor>& tensors, TensorFormat format = TensorFormat::kNpy);

}  // namespace dg
