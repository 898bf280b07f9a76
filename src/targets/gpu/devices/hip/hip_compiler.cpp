#include <algorithm>

#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/device/vendor/runtime_compiler.hpp"
#include "targets/gpu/devices/hip/hip.hpp"

namespace dg::gpu::hip {
namespace {

// The library that holds hipRTC's compiler. Most versions load it by name, from their own folder.
SharedLibrary open_comgr(const SharedLibrary& hiprtc, const std::filesystem::path& folder) {
  if (hiprtc.find("amd_comgr_get_isa_count") != nullptr) return hiprtc;
  std::vector<std::string> candidates;
  for (const std::filesystem::path& place : {folder, std::filesystem::path()}) {
    for (const char* name : {"libamd_comgr.so.3", "libamd_comgr.so.2", "libamd_comgr.so"}) {
      candidates.push_back(place / name);
    }
  }
  return SharedLibrary(candidates);
}

std::vector<std::string> known_processors(const VendorLibrary& comgr) {
  size_t count = 0;
  Call<size_t*>(comgr, "amd_comgr_get_isa_count")(&count);
  std::vector<std::string> processors;
  for (size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    Call<size_t, const char**>(comgr, "amd_comgr_get_isa_name")(i, &name);
    const std::string isa = name;  // amdgcn-amd-amdhsa--gfx90a
    processors.push_back(isa.substr(isa.find("--") + 2));
  }
  return processors;
}

}  // namespace

std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture) {
  // Early in ROCm 5, hipRTC was a part of the runtime.
  const SharedLibrary hiprtc = open_vendor_library(
      Vendor::kAmd, {"libhiprtc.so.7", "libhiprtc.so.6", "libhiprtc.so.5", "libamdhip64.so.5"});
  // hiprtcVersion gives the same numbers in every release, but the file's name has the true ones.
  const std::filesystem::path file = file_holding(hiprtc.find("hiprtcCompileProgram"));
  std::error_code ignored;
  const std::string version =
      cat("hipRTC (", file.filename().string(), ", ", std::filesystem::file_size(file, ignored), " bytes)");

  // hipRTC crashes on an architecture that it does not know.
  const std::vector<std::string> known = known_processors({open_comgr(hiprtc, file.parent_path())});
  if (std::ranges::find(known, architecture.name) == known.end()) {
    throw DeviceError() << "the hipRTC in " << file.string() << " cannot compile for " << architecture.name
                        << "; install a newer ROCm, or point ROCM_PATH at one. It knows " << join(known);
  }

  const auto options = [name = architecture.name](int level) -> std::vector<std::string> {
    return {"--offload-arch=" + name, cat("-O", level), "-ffp-contract=off", "-fno-strict-aliasing",
            "-fhip-fp32-correctly-rounded-divide-sqrt", "-fno-gpu-flush-denormals-to-zero",
            // Merging like branches of a lambda indexes its captures, which puts them in scratch memory.
            "-mllvm", "-simplifycfg-sink-common=false"};
  };
  // That of ROCm 5.2 crashes when a thread has to wait for its lock.
  const bool thread_safe = !hiprtc.name().ends_with(".so.5");
  // It takes the place of the header that hipRTC puts before every source. Only later releases have an option
  // for that. One that ignored it would keep its own header, with which the kernels compile too.
  const Header prelude = {"hiprtc_runtime.h", "#define DG_WITHOUT_HIP_HEADER\n"};
  return make_runtime_compiler(
      {hiprtc, "hiprtc", "Code", version, architecture, options, thread_safe, {prelude}});
}

}  // namespace dg::gpu::hip
