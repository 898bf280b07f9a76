#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/program.hpp"
#include "verify/debug/parts.hpp"

// Faults that show in the steps of the program as it was compiled, and might not in any part of it.
namespace dg {

// As "Conv 'a', Relu 'b'". Of many, it names the first few.
std::string nodes_text(const Origins& nodes);
// As "conv by the solver fma:64x64x16_s2, for Conv 'a', Relu 'b'".
std::string describe(const StepInfo& step);

struct Variation {
  int64_t run = 0;  // the first whose outputs have other bits than those of run 1
  // The first whose results vary. Empty if none does when the steps run one at a time.
  std::optional<StepInfo> step;
};

// Empty if `runs` runs give the same bits.
std::optional<Variation> find_variation(const Program& program, std::vector<Tensor> inputs, int64_t runs);

// A value that f16 cannot hold, and for which the program stores an infinity.
struct Overflow {
  NodeList::Result result;
  double magnitude = 0;  // in the reference
  // The nodes that write or read this value, or those too large that come from it.
  std::vector<size_t> nodes;
};

std::optional<Overflow> first_overflow(const PartChecker& checker);

}  // namespace dg
