#include <algorithm>
#include <cstring>
#include <span>

#include "base/error.hpp"
#include "targets/gpu/device/kernel_cache.hpp"
#include "targets/gpu/devices/devices.hpp"
#include "targets/gpu/devices/sim/sim_kernel.hpp"
#include "targets/gpu/hip/stand_in/state.hpp"
#include "targets/gpu/kernels/platform/fault.hpp"

// A code object here is text: a line with the architecture and the names of its variables, and then the
// source, which is compiled for the simulator when a function is asked for.
namespace hip_stand_in {
namespace {

using dgk::platform::Fault;

constexpr const char* kFaultVariable = "dg_fault";

struct Program : Object {
  Program() : Object("program") {}

  std::string source;
  std::string code;
};

struct Module : Object {
  Module() : Object("module") {}

  const char* image = nullptr;  // not a copy
  Fault* fault = nullptr;
};

struct Function : Object {
  Function() : Object("function") { needs_destroying = false; }

  const Module* module = nullptr;
  std::shared_ptr<const dg::gpu::sim::SimKernel> kernel;
};

void run(const Function& function, const dg::gpu::Grid& grid, const std::vector<uint64_t>& words) {
  static dg::gpu::sim::Shuffler shuffler;
  require(function.module->live, "a module was unloaded before its kernel ran", hipErrorLaunchFailure);
  std::ranges::for_each(words, check_reachable);
  try {
    function.kernel->check_launch(grid, words.size());
    function.kernel->run(grid, words, shuffler);
  } catch (const dg::DeviceError& error) {
    Fault* fault = function.module->fault;
    require(fault != nullptr, error.what(), hipErrorLaunchFailure);
    fault->raised = 1;
    std::strncpy(fault->why, error.what(), sizeof fault->why - 1);
  }
}

hiprtcResult serve_compiler(const char* function, const Work& body) {
  return serve(function, body) == hipSuccess ? HIPRTC_SUCCESS : HIPRTC_ERROR_INVALID_INPUT;
}

}  // namespace
}  // namespace hip_stand_in

using namespace hip_stand_in;

hipError_t hipModuleLoadData(hipModule_t* out, const void* image) {
  return serve(__func__, [&] {
    forbid_during_capture("loading a module");
    const std::string_view text = static_cast<const char*>(image);
    require(text.starts_with(kArchitectures[current_device]), "code for another GPU", hipErrorNoBinaryForGpu);
    auto& module = create<Module>();
    module.image = static_cast<const char*>(image);
    if (text.find(kFaultVariable) < text.find('\n'))
      module.fault = static_cast<Fault*>(allocate_variable(sizeof(Fault)));
    give(out, module);
  });
}

hipError_t hipModuleUnload(hipModule_t module) {
  return serve(__func__, [&] { find<Module>(module).live = false; });
}

hipError_t hipModuleGetFunction(hipFunction_t* out, hipModule_t module, const char* name) {
  return serve(__func__, [&] {
    auto& function = create<Function>();
    function.module = &find<Module>(module);
    const auto device = dg::gpu::open_simulator(kArchitectures[current_device]);
    const dg::gpu::KernelSource source{name, std::strchr(function.module->image, '\n') + 1};
    const std::string code = dg::gpu::compile_kernels(*device->compiler(), {&source, 1}, nullptr).front();
    function.kernel = std::static_pointer_cast<const dg::gpu::sim::SimKernel>(device->load(code, name));
    give(out, function);
  });
}

hipError_t hipModuleGetGlobal(hipDeviceptr_t* address, size_t* bytes, hipModule_t module, const char* name) {
  return serve(__func__, [&] {
    *address = find<Module>(module).fault;
    *bytes = sizeof(Fault);
    require(*address != nullptr && std::strcmp(name, kFaultVariable) == 0, "no such variable",
            hipErrorNotFound);
  });
}

hipError_t hipModuleLaunchKernel(hipFunction_t handle, unsigned x, unsigned y, unsigned z, unsigned threads,
                                 unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                                 hipStream_t stream, void** arguments, void** extra) {
  return serve(__func__, [&] {
    const Function& function = find<Function>(handle);
    require(arguments != nullptr && extra == nullptr, "the arguments must be given in one way");
    require(threads_y * threads_z == 1, "the stand-in has only one row of threads");
    const auto* first = static_cast<const uint64_t*>(arguments[0]);
    enqueue(
        stream, hipGraphNodeTypeKernel,
        [&function, grid = dg::gpu::Grid{{x, y, z}, threads, shared_bytes},
         words = std::vector(first, first + function.kernel->word_count())] { run(function, grid, words); });
  });
}

hiprtcResult hiprtcCreateProgram(hiprtcProgram* out, const char* source, const char*, int, const char**,
                                 const char**) {
  return serve_compiler(__func__, [&] {
    auto& program = create<Program>();
    program.source = source;
    give(out, program);
  });
}

hiprtcResult hiprtcCompileProgram(hiprtcProgram handle, int count, const char** options) {
  return serve_compiler(__func__, [&] {
    std::string architecture;
    std::string variables;
    for (const std::string_view option : std::span(options, count)) {
      if (option.starts_with("--offload-arch=")) architecture = option.substr(option.find('=') + 1);
      if (option == "-DDG_CHECKED=1") variables = kFaultVariable;
    }
    auto& program = find<Program>(handle);
    program.code = dg::cat(architecture, ' ', variables, '\n', program.source, '\0');
  });
}

hiprtcResult hiprtcGetCodeSize(hiprtcProgram program, size_t* bytes) {
  return serve_compiler(__func__, [&] { *bytes = find<Program>(program).code.size(); });
}

hiprtcResult hiprtcGetCode(hiprtcProgram program, char* code) {
  return serve_compiler(__func__, [&] { std::ranges::copy(find<Program>(program).code, code); });
}

hiprtcResult hiprtcDestroyProgram(hiprtcProgram* program) {
  return serve_compiler(__func__, [&] { find<Program>(*program).live = false; });
}

#pragma GCC visibility push(default)

extern "C" int amd_comgr_get_isa_count(size_t* count) {
  *count = kArchitectures.size();
  return 0;
}

extern "C" int amd_comgr_get_isa_name(size_t index, const char** name) {
  thread_local std::string kept;
  kept = dg::cat("amdgcn-amd-amdhsa--", kArchitectures.at(index));
  *name = kept.c_str();
  return 0;
}

#pragma GCC visibility pop
