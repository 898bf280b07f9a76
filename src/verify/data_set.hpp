#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/signature.hpp"

// ONNX's test layout: a folder of input_K.pb and output_K.pb. Each may be a .npy instead, or a sequence
// an .npz.
namespace dg {

// The folder itself if it holds tensors; otherwise its test_data_set_N, in the order of N. Throws InputError
// if there are neither.
std::vector<std::filesystem::path> find_data_sets(const std::filesystem::path& folder);

// ROLE_0, ROLE_1 and so on, as far as they go.
std::vector<std::filesystem::path> numbered_files(const std::filesystem::path& folder,
                                                  const std::string& role);
std::vector<Tensor> read_numbered_tensors(const std::filesystem::path& folder, const std::string& role);

// By position in the signature. The files go to its `inputs` in order or, if there are more or fewer of them,
// by the names that they hold.
PortValues read_inputs(const std::filesystem::path& folder, const Signature& signature);
// In order; there may be more or fewer of them than ports.
PortValues read_outputs(const std::filesystem::path& folder, const std::vector<Port>& ports);

// For those two. A tensor is written as .npy, unless it needs its name.
void write_inputs(const std::filesystem::path& folder, const Signature& signature, const PortValues& inputs);
void write_outputs(const std::filesystem::path& folder, const std::vector<Port>& ports,
                   const PortValues& outputs);

enum class TensorFormat : uint8_t { kNpy, kPb };

// Makes the folder if need be.
void write_numbered_tensors(const std::filesystem::path& folder, const std::string& role,
                            const std::vector<Tensor>& tensors, TensorFormat format = TensorFormat::kNpy);

}  // namespace dg
