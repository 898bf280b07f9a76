#pragma once

// What the launches of select_topk hand on in the table. The host includes this file too.
namespace dgk {

constexpr int kSampleGroups = 16;
constexpr int kSampledNeighbours = 4;

struct Tally {
  unsigned long long best_of_group[kSampleGroups];  // the leading words of ranks
  long long passing;
  long long listed;
  long long arrived;
};

}  // namespace dgk
