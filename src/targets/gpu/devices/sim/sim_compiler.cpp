#include <algorithm>

#include "base/error.hpp"
#include "base/file.hpp"
#include "base/process.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "targets/gpu/device/headers.hpp"
#include "targets/gpu/devices/sim/sim.hpp"

namespace dg::gpu::sim {
namespace {

std::string chosen_program() {
  const std::string program = switch_text("SIM_COMPILER");
  return program.empty() ? "c++" : program;
}

std::string version_of(const std::string& program) {
  const ProgramResult result = run_program({program, "--version"});
  if (!result.succeeded) {
    throw DeviceError() << "the simulator needs a C++ compiler, but '" << program << "' does not run ("
                        << result.output << "); install g++, or name one in DYNAGRAPH_SIM_COMPILER";
  }
  return result.output.substr(0, result.output.find('\n'));
}

// Without these, each fused multiply-add is a call.
std::vector<std::string> processor_options() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("fma")) return {"-m64", "-mfma"};
  return {"-m64"};
#else
  return {};
#endif
}

class SimCompiler final : public Compiler, public std::enable_shared_from_this<SimCompiler> {
 public:
  explicit SimCompiler(Architecture architecture) : architecture_(std::move(architecture)) {}

  const Architecture& architecture() const override { return architecture_; }
  std::string version() const override { return version_; }
  std::string identity() const override { return cat("sim ", version_, ' ', join(options(), " ")); }

  std::string compile(const KernelSource& source) const override {
    return run_detachable([self = shared_from_this(), source] { return self->build(source); });
  }

 private:
  std::string build(const KernelSource& source) const {
    const TemporaryFolder folder;
    for (const Header& header : included_headers(source.text)) folder.add(header.name, header.text);
    const std::string object = folder.path() / "kernel.so";
    std::vector<std::string> command = options();
    command.insert(command.begin(), program_);
    command.insert(command.end(), {"-I", folder.path(), folder.add("kernel.cpp", source.text), "-o", object,
                                   "-lgcc", "-l:libm.so.6"});
    const ProgramResult result = run_program(command);
    if (!result.succeeded) {
      throw DeviceError() << program_ << " cannot compile kernel " << source.name << ":\n" << result.output;
    }
    return read_file(object);
  }

  // Compiling costs the simulator more than running does, so it stops at -O1.
  std::vector<std::string> options() const {
    std::vector<std::string> options = platform_options(Platform::kSim, architecture_);
    options.insert(options.end(),
                   {cat("-O", std::min(optimization_level(), 1)), "-ffp-contract=off", "-fno-math-errno",
                    "-fno-strict-aliasing", "-fno-exceptions", "-fno-asynchronous-unwind-tables",
                    "-fno-stack-protector", "-fvisibility=hidden", "-fPIC", "-shared", "-nostdinc",
                    "-nostdlib", "-s", "-w", "-Wl,-z,noseparate-code"});
    if (switch_on("SIM_UBSAN"))
      options.insert(options.end(), {"-fsanitize=undefined", "-fsanitize-undefined-trap-on-error"});
    for (std::string& option : processor_options()) options.push_back(std::move(option));
    return options;
  }

  Architecture architecture_;
  std::string program_ = chosen_program();
  std::string version_ = version_of(program_);
};

}  // namespace

std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture) {
  return std::make_shared<SimCompiler>(architecture);
}

}  // namespace dg::gpu::sim
