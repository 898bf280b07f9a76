#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace dg {

// A setting read from the variable DYNAGRAPH_<name>, or else MIGRAPHX_<name>.
struct SwitchInfo {
  std::string_view name;
  std::string_view values;  // as shown in the help
  bool changes_code;        // a saved program keeps it, if it was given one
  std::string_view help;
  bool of_process = false;  // it is read outside any program, so none can have its own
};

std::span<const SwitchInfo> all_switches();

// Texts by name.
using Switches = std::map<std::string, std::string, std::less<>>;

// Adds a program's own setting, whose name may have a variable's prefix. Throws InputError for a bad name or
// value.
void add_switch(Switches& switches, std::string_view name, const std::string& value);

// Those of this thread's innermost scope or, if it has none, of the environment; `changes` win.
Switches current_switches(Switches changes = {});

// These read the current switches. `name` must be in the table. An unset switch has the text "", is off, and
// lists nothing.
std::string switch_text(std::string_view name);
bool switch_on(std::string_view name);
int64_t switch_number(std::string_view name, int64_t otherwise = 0);
std::vector<std::string> switch_list(std::string_view name);

// Every set switch that changes code, as one string.
std::string code_switches();

// While it lives, this thread reads `switches`, which must outlive it, in place of the environment.
class SwitchScope {
 public:
  explicit SwitchScope(const Switches& switches);
  explicit SwitchScope(Switches&&) = delete;
  SwitchScope(const SwitchScope&) = delete;
  SwitchScope& operator=(const SwitchScope&) = delete;
  ~SwitchScope();

 private:
  const Switches* outer_;
};

// A scope that differs from the current switches in one.
class ScopedSwitch {
 public:
  ScopedSwitch(std::string_view name, std::string value);

 private:
  Switches switches_;
  SwitchScope scope_{switches_};
};

}  // namespace dg
