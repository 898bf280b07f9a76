#pragma once

// The host includes this file too.
namespace dgk::platform {

// Why a checked kernel stopped.
struct Fault {
  unsigned raised;
  unsigned is_access;  // then the next three are set, in elements
  long long offset;
  long long count;
  long long size;
  char why[96];
};

}  // namespace dgk::platform
