#include <iostream>

#include "base/error.hpp"
#include "base/file.hpp"
#include "commands.hpp"
#include "engine/saved_program.hpp"
#include "graphviz.hpp"
#include "load.hpp"
#include "plan.hpp"

namespace dg::driver {
namespace {

// Chosen before the slow work, so that a mistake is reported at once.
std::string_view chosen_form(const CommandLine& line) {
  const std::string_view form = line.one_of({"--text", "--binary", "--graphviz"});
  line.require_for("--brief", form == "--graphviz", "--graphviz");
  if (!form.empty()) return form;
  return line.has("--output") ? "--binary" : "--text";
}

std::string printed(const Program& program, std::string_view form, bool brief) {
  if (form == "--binary") return save_program(program);
  if (form == "--text") return program.text();
  if (!program.imported()) throw InputError() << "there is no graph to draw.\n" << program.text();
  return to_graphviz(program.is_compiled() ? program.executable().module() : *program.imported(), brief);
}

void print(const CommandLine& line, std::string_view form, const Program& program) {
  const std::string bytes = printed(program, form, line.has("--brief"));
  if (const auto path = line.text("--output")) {
    write_file(*path, bytes);
  } else {
    std::cout << bytes;
  }
}

}  // namespace

ExitStatus read_command(const CommandLine& line) {
  const std::string_view form = chosen_form(line);
  print(line, form, load(line));
  return kDone;
}

ExitStatus params_command(const CommandLine& line) {
  const Program program = load(line);
  for (const Port& input : program.signature().inputs)
    std::cout << input.name << ": " << type_text(input) << '\n';
  return kDone;
}

ExitStatus compile_command(const CommandLine& line) {
  const std::string_view form = chosen_form(line);
  Report report;
  const Program program = load_and_compile(line, report);
  print(line, form, program);
  if (line.has("--report")) add_plan(line, program, report);
  write_report(line, report);
  return kDone;
}

}  // namespace dg::driver
