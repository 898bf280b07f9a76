#pragma once

#include <string>

#include "targets/cpu/product_kernels.hpp"

// What we use of oneDNN. These throw DeviceError if it cannot be loaded.
namespace dg::cpu {

std::string onednn_version();

// On all the caller's threads.
void sgemm(const Product& product);

}  // namespace dg::cpu
