#pragma once

#include <string>
#include <vector>

// A stand-in for HIP's runtime and hipRTC, with two GPUs (gfx90a and gfx1030) that the simulator plays. It
// does the least that HIP's documentation promises, as late as that allows, and notes each breach of a
// contract.
#pragma GCC visibility push(default)
namespace hip_stand_in {

// Returns them, and forgets them.
std::vector<std::string> take_breaches();
// What has been created and not destroyed, by kind.
std::vector<std::string> live_objects();
int calls_of(const std::string& function);

void fail_next_call_of(const std::string& function);
// The default is 6.2. From 6.3 on, a graph loses some of the edges to a node's later children.
void set_version(int major, int minor);

}  // namespace hip_stand_in
#pragma GCC visibility pop
