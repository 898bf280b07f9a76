#pragma once

#include <span>
#include <string_view>

namespace dg::driver {

// A command takes the flags of some of these groups.
enum FlagGroup : unsigned {
  kLoad = 1U << 0,  // which also stands for the model's file
  kCompile = 1U << 1,
  kPrint = 1U << 2,
  kInputs = 1U << 3,
  kRun = 1U << 4,
  kVerify = 1U << 5,
  kTiming = 1U << 6,
  kTime = 1U << 7,
  kPerf = 1U << 8,
  kList = 1U << 9,
  kTarget = 1U << 10,
  kSelftest = 1U << 11,
  kGeneral = 1U << 12,
};

struct Flag {
  FlagGroup group;
  std::string_view name;
  std::string_view alias;
  // As shown in the help. Without one it is a switch; with "..." it takes words up to the next flag.
  std::string_view value;
  std::string_view help;

  bool takes_list() const { return value.find("...") != std::string_view::npos; }
};

// In the order of the help.
std::span<const Flag> all_flags();

}  // namespace dg::driver
