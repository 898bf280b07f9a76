#include "targets/gpu/hip/stand_in/state.hpp"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <set>
#include <utility>

#include "targets/gpu/hip/stand_in/control.hpp"

namespace hip_stand_in {
namespace {

std::recursive_mutex mutex;
std::vector<std::string> breaches;
std::map<std::string, int> calls;
std::set<std::string> failing;
thread_local hipError_t last_error = hipSuccess;

}  // namespace

int major_version = 6;
int minor_version = 2;
thread_local int current_device = 0;

void require(bool holds, const std::string& breach, hipError_t status) {
  if (!holds) throw Refusal(status, breach);
}

hipError_t serve(const char* function, const std::function<void()>& body) {
  const std::scoped_lock lock(mutex);
  ++calls[function];
  try {
    require(failing.erase(function) == 0, "", hipErrorUnknown);
    body();
    return hipSuccess;
  } catch (const Refusal& refusal) {
    if (!refusal.breach.empty()) breaches.push_back(function + (": " + refusal.breach));
    return last_error = refusal.status;
  }
}

std::vector<std::unique_ptr<Object>>& objects() {
  static std::vector<std::unique_ptr<Object>> all;
  return all;
}

Object& find_object(const void* handle) {
  const auto found = std::ranges::find(objects(), handle, &std::unique_ptr<Object>::get);
  require(found != objects().end(), "an unknown handle", hipErrorInvalidHandle);
  Object& object = **found;
  require(object.live, std::string("use of a destroyed ") + object.kind, hipErrorInvalidHandle);
  require(object.device == current_device, std::string("a ") + object.kind + " of another device");
  return object;
}

std::vector<std::string> take_breaches() { return std::exchange(breaches, {}); }

std::vector<std::string> live_objects() {
  std::vector<std::string> kinds;
  for (const auto& object : objects()) {
    if (object->live && object->needs_destroying) kinds.emplace_back(object->kind);
  }
  return kinds;
}

int calls_of(const std::string& function) { return calls[function]; }
void fail_next_call_of(const std::string& function) { failing.insert(function); }
void set_version(int major, int minor) {
  major_version = major;
  minor_version = minor;
}

}  // namespace hip_stand_in

using namespace hip_stand_in;

hipError_t hipGetLastError() { return std::exchange(last_error, hipSuccess); }

const char* hipGetErrorName(hipError_t status) {
  return status == hipErrorOutOfMemory ? "hipErrorOutOfMemory" : "hipErrorUnknown";
}

hipError_t hipRuntimeGetVersion(int* version) {
  return serve(__func__, [&] { *version = major_version * 10'000'000 + minor_version * 100'000; });
}

hipError_t hipGetDeviceCount(int* count) {
  return serve(__func__, [&] { *count = kArchitectures.size(); });
}

hipError_t hipGetDevice(int* device) {
  return serve(__func__, [&] { *device = current_device; });
}

hipError_t hipSetDevice(int device) {
  return serve(__func__, [&] {
    require(std::cmp_less(unsigned(device), kArchitectures.size()), "no such device", hipErrorInvalidDevice);
    current_device = device;
  });
}

hipError_t hipGetDeviceProperties(hipDeviceProp_t* properties, int device) {
  return serve(__func__, [&] {
    require(std::cmp_less(unsigned(device), kArchitectures.size()), "no such device", hipErrorInvalidDevice);
    std::memset(properties, 0x55, sizeof *properties);
    std::strcpy(properties->name, "stand-in");
    std::strcpy(properties->gcnArchName, (kArchitectures[device] + std::string(":xnack-")).c_str());
    properties->totalGlobalMem = size_t{1} << 32;
    properties->multiProcessorCount = 110;  // as solvers assume of the simulator, so the two share kernels
  });
}
