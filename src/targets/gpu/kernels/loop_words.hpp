#pragma once

// The host includes this file too.
namespace dgk {

// A loop's words of the table that outlast its trips.
struct LoopWords {
  long long wish;         // another round is wanted
  long long most_rounds;  // that it has made at a time
  // Where the device ends the loop: the kernels that it has repeated, and the host's request to give up.
  long long launches;
  long long stop;
};

}  // namespace dgk
