#pragma once

#include <cstdint>
#include <vector>

#include "ir/dim.hpp"

// What rewrites, fusion and targets need to know of a primitive. Each declares it beside its shape rule.
namespace dg {

// What it costs to compute one element of the result.
enum class Form : uint8_t {
  kSource,       // it reads no tensor
  kView,         // each element is one of its only input's, found by position
  kElementwise,  // each element comes from the same element of its operands
  kIndexed,      // a few steps find the elements that it comes from
  kWindow,       // each element takes a short loop
  kReduction,    // each element takes a loop along whole axes
  kContraction,  // sums of products, which are computed in tiles
  kCollective,   // no element can be computed without the others
  kStructure,    // it computes nothing itself: parameters, sizes, checks and control
};

// What a rounding of its operands does to its result.
enum class Precision : uint8_t {
  kMoves,      // it works in a half type as well as in f32
  kTolerant,   // it computes in f32, and does not magnify the rounding
  kSensitive,  // it may magnify the rounding, or decide by it
};

// How an instruction reads one of its inputs.
struct Read {
  enum class From : uint8_t {
    kElements,  // one element at a time, so the input need not be stored
    kMemory,
    kOwnCopy,  // from memory, which it then changes into its result
  };

  From from = From::kElements;
  bool repeats = false;    // it reads each element several times
  bool skips = false;      // it may never read some elements
  bool sensitive = false;  // the input must not be rounded, whatever the instruction's precision
  // The most operations that are worth doing for each element, where few threads read or they read often.
  int64_t most_operations = kUnbounded;
};

inline constexpr int64_t kFewOperations = 24;

struct Traits {
  Precision precision;
  std::vector<Read> reads;  // one for each input
  bool can_fault;           // given that the checks before it have passed
};

}  // namespace dg
