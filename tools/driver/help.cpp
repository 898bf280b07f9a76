#include "help.hpp"

#include <absl/strings/str_split.h>

#include <iostream>

#include "base/switches.hpp"
#include "base/text.hpp"

namespace dg::driver {
namespace {

constexpr size_t kWidth = 100;

void print_entry(const std::string& term, std::string_view help, size_t indent) {
  std::string row = "  " + term;
  const auto flush = [&] { std::cout << std::exchange(row, "") << '\n'; };
  if (row.size() + 1 > indent) flush();
  const std::vector<std::string> words = absl::StrSplit(std::string(help), ' ');
  for (const std::string& word : words) {
    if (row.size() + word.size() >= kWidth) flush();
    row.resize(std::max(row.size(), indent), ' ');
    row += ' ' + word;
  }
  flush();
}

}  // namespace

void print_help() {
  std::cout << "Usage: dynagraph-driver COMMAND [FILE] [FLAGS]\n\nCommands (each has --help):\n";
  for (const Command& command : all_commands()) print_entry(std::string(command.name), command.summary, 12);
  std::cout << "\nExample:\n  dynagraph-driver run model.onnx --input images=photo.npy\n"
            << "\nExit status: 0 done; 1 the results differ; 2 a bad command, model or input.\n"
            << "\nEnvironment variables, each after DYNAGRAPH_ or MIGRAPHX_:\n";
  for (const SwitchInfo& info : all_switches()) print_entry(cat(info.name, '=', info.values), info.help, 30);
}

void print_help(const Command& command) {
  std::cout << "Usage: dynagraph-driver " << command.name << ((command.groups & kLoad) != 0 ? " FILE" : "")
            << " [FLAGS]\n"
            << command.summary << "\n\nExample:\n  dynagraph-driver " << command.name << ' '
            << command.example << '\n';
  unsigned group = 0;
  for (const Flag& flag : all_flags()) {
    if ((flag.group & (command.groups | kGeneral)) == 0) continue;
    if (std::exchange(group, flag.group) != flag.group) std::cout << '\n';
    print_entry(
        cat(flag.alias, flag.alias.empty() ? "" : ", ", flag.name, flag.value.empty() ? "" : " ", flag.value),
        flag.help, 30);
  }
}

}  // namespace dg::driver
