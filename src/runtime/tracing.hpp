#pragma once

#include "runtime/target.hpp"

namespace dg {

// The TRACE_EVAL switch, as it was when this was made. Each context has one, since reading a switch takes a
// lock that all threads share.
class Tracing {
 public:
  Tracing();

  // The options, with an observer that prints each step if the switch asks for that.
  RunOptions added_to(RunOptions options) const;

 private:
  int64_t level_;
};

}  // namespace dg
