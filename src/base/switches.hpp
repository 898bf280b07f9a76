#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dg {

// A setting read from the variable DYNAGRAPH_<name>, or else MIGRAPHX_<name>.
struct SwitchInfo {
  std::string_view name;
  std::string_view values;  // as shown in the help
  bool changes_code;        // it is part of the key of whatever is cached or saved
  std::string_view help;
};

std::span<const SwitchInfo> all_switches();

// `name` must be in the table. An unset switch has the text "", is off, and lists nothing.
std::string switch_text(std::string_view name);
bool switch_on(std::string_view name);
int64_t switch_number(std::string_view name, int64_t otherwise = 0);
std::vector<std::string> switch_list(std::string_view name);

// Every set switch that changes code, as one string.
std::string code_switches();

// Sets a switch for the whole process while it lives, whatever the environment says.
class ScopedSwitch {
 public:
  ScopedSwitch(std::string_view name, std::string value);
  ScopedSwitch(const ScopedSwitch&) = delete;
  ScopedSwitch& operator=(const ScopedSwitch&) = delete;
  ~ScopedSwitch();

 private:
  std::string name_;
  std::optional<std::string> previous_;
};

}  // namespace dg
