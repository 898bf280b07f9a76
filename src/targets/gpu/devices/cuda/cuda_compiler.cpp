#include <dlfcn.h>

#include <algorithm>

#include "targets/gpu/device/vendor/libraries.hpp"
#include "targets/gpu/device/vendor/runtime_compiler.hpp"
#include "targets/gpu/devices/cuda/cuda.hpp"

namespace dg::gpu::cuda {
namespace {

bool supports(const VendorLibrary& nvrtc, const std::string& target) {
  int count = 0;
  Call<int*>(nvrtc, "nvrtcGetNumSupportedArchs")(&count);
  std::vector<int> numbers(count);
  Call<int*>(nvrtc, "nvrtcGetSupportedArchs")(numbers.data());
  return std::ranges::any_of(numbers, [&](int number) { return cat("sm_", number) == target; });
}

std::shared_ptr<const Compiler> open_nvrtc(const Architecture& architecture,
                                           const std::vector<std::string>& names, bool gpu_exists) {
  const VendorLibrary nvrtc{open_vendor_library(Vendor::kNvidia, names)};
  int major = 0, minor = 0;
  Call<int*, int*>(nvrtc, "nvrtcVersion")(&major, &minor);
  const std::string version = cat("NVRTC ", major, '.', minor);
  std::string target = architecture.name;
  // A GPU that is newer than NVRTC runs the code of the first of its major version.
  if (gpu_exists && !supports(nvrtc, target)) target.back() = '0';
  if (!supports(nvrtc, target)) throw DeviceError() << version << " does not know " << architecture.name;

  // NVRTC loads this by name, which does not find it in a wheel's folder.
  const std::filesystem::path folder = file_holding(nvrtc.library.find("nvrtcVersion")).parent_path();
  dlopen((folder / cat("libnvrtc-builtins.so.", major, '.', minor)).c_str(), RTLD_LAZY);

  // Hopper's widest matrix instructions exist only in code that is tied to it.
  if (architecture.warpgroup_mma) target += 'a';
  // Division and square roots are IEEE's, and subnormal numbers are kept, unless an option says otherwise.
  const auto options = [target](int level) -> std::vector<std::string> {
    return {"--gpu-architecture=" + target, "--fmad=false", "--device-int128",
            "--device-as-default-execution-space", cat("--ptxas-options=-O", level)};
  };
  return make_runtime_compiler({nvrtc.library, "nvrtc", "CUBIN", version, architecture, options});
}

}  // namespace

std::shared_ptr<const Compiler> make_compiler(const Architecture& architecture,
                                              std::optional<int> driver_major) {
  std::vector<std::string> problems;
  // The one that is found first may not know the architecture, so the others get their turn.
  std::vector<std::vector<std::string>> attempts = {cuda_library_names("libnvrtc", driver_major)};
  for (const std::string& name : std::vector(attempts.front())) attempts.push_back({name});
  for (const std::vector<std::string>& names : attempts) {
    try {
      return open_nvrtc(architecture, names, driver_major.has_value());
    } catch (const DeviceError& error) {
      if (&names != attempts.data()) problems.emplace_back(error.what());
    }
  }
  throw DeviceError() << join(problems, "; ")
                      << ". Install the CUDA toolkit, or NVIDIA's NVRTC wheel with pip";
}

}  // namespace dg::gpu::cuda
