#pragma once

namespace dg {

// As "0.1.0".
const char* version();

}  // namespace dg
