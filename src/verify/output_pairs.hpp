#pragma once

#include <string>
#include <vector>

#include "engine/signature.hpp"

namespace dg {

// The outputs of a run beside those expected, tensor by tensor. An element of a sequence is NAME[K].
struct OutputPairs {
  OutputPairs(const std::vector<Port>& ports, const PortValues& given, const PortValues& wanted);

  std::vector<std::string> names;
  std::vector<Tensor> actual;
  std::vector<Tensor> expected;
  // A line for each output that makes no pairs, since it differs in its kind or its length.
  std::vector<std::string> mismatches;
};

// "a tensor", "a sequence of 3" or "an empty optional".
std::string kind_text(const PortValue& value);

}  // namespace dg
