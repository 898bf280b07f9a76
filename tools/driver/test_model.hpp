#pragma once

#include <string>

namespace dg::driver {

// The bytes of an ONNX file that multiplies a[5, 3] by b[3, 2].
std::string test_model();

}  // namespace dg::driver
