#include <algorithm>
#include <iostream>

#include "base/error.hpp"
#include "base/log.hpp"
#include "base/switches.hpp"
#include "engine/version.hpp"
#include "help.hpp"

namespace dg::driver {
namespace {

const Command& find_command(const std::string& name) {
  std::vector<std::string> names;
  for (const Command& command : all_commands()) {
    if (command.name == name) return command;
    names.emplace_back(command.name);
  }
  throw InputError() << "there is no command '" << name << "'" << suggestion(name, names)
                     << "\nThe commands are " << join(names);
}

ExitStatus dispatch(std::span<const std::string> words) {
  if (!words.empty() && words[0] == "help")
    return dispatch(std::vector<std::string>{words.size() > 1 ? words[1] : "-h", "-h"});
  const Command* command = words.empty() || words[0].starts_with('-') ? nullptr : &find_command(words[0]);
  const CommandLine line = command ? CommandLine(command->name, command->groups, words.subspan(1))
                                   : CommandLine("dynagraph-driver", 0, words);
  if (line.has("--version")) {
    std::cout << "dynagraph " << version() << '\n';
  } else if (command == nullptr) {
    print_help();
  } else if (line.has("--help")) {
    print_help(*command);
  } else {
    const ScopedSwitch log_level("LOG_LEVEL", line.text("--log-level").value_or(switch_text("LOG_LEVEL")));
    check_log_level();
    log(LogLevel::kInfo, cat("dynagraph ", version(), ": ", join(words, " ")));
    return command->run(line);
  }
  return kDone;
}

}  // namespace
}  // namespace dg::driver

int main(int argc, char** argv) {
  try {
    const int status = dg::driver::dispatch(std::vector<std::string>(argv + 1, argv + argc));
    if (!std::cout.flush()) throw dg::InputError() << "cannot write to the standard output";
    return status;
  } catch (const dg::InternalError& fault) {
    std::cerr << "dynagraph-driver: internal error, which is a fault of dynagraph: " << fault.what() << '\n';
  } catch (const std::bad_alloc&) {
    std::cerr << "dynagraph-driver: out of host memory\n";
  } catch (const std::exception& fault) {
    std::cerr << "dynagraph-driver: " << fault.what() << '\n';
  }
  return dg::driver::kRefused;
}
