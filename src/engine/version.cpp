#include "engine/version.hpp"

namespace dg {

const char* version() { return DG_VERSION; }

}  // namespace dg
