#pragma once

#pragma GCC visibility push(default)
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#pragma GCC visibility pop

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace hip_stand_in {

inline constexpr std::array kArchitectures = {"gfx90a", "gfx1030"};

extern int major_version;
extern int minor_version;
extern thread_local int current_device;

// Ends a call with that status. With a text, the caller has broken a contract.
struct Refusal : std::exception {
  Refusal(hipError_t code, std::string text) : status(code), breach(std::move(text)) {}

  hipError_t status;
  std::string breach;
};

void require(bool holds, const std::string& breach, hipError_t status = hipErrorInvalidValue);
// Runs the body of the API's function of that name, one at a time.
hipError_t serve(const char* function, const std::function<void()>& body);

// What a handle points to. Objects are never freed, so that a stale handle is recognised.
struct Object {
  explicit Object(const char* name) : kind(name) {}
  virtual ~Object() = default;

  const char* kind;
  int device = current_device;
  bool live = true;
  bool needs_destroying = true;
};

std::vector<std::unique_ptr<Object>>& objects();

template <class T>
T& create() {
  return static_cast<T&>(*objects().emplace_back(std::make_unique<T>()));
}

template <class Handle>
void give(Handle* out, Object& object) {
  *out = reinterpret_cast<Handle>(&object);
}

Object& find_object(const void* handle);

template <class T>
T& find(const void* handle) {
  auto* object = dynamic_cast<T*>(&find_object(handle));
  require(object != nullptr, "a handle of the wrong kind", hipErrorInvalidHandle);
  return *object;
}

using Work = std::function<void()>;

// Adds to the stream's work, or to the graph that it captures.
void enqueue(hipStream_t stream, hipGraphNodeType type, Work work);
void finish_all_streams();
void forbid_during_capture(const std::string& what);

// The host can touch device memory only inside this.
void with_device_memory(const Work& work);
// For a word of a kernel's argument that may be an address.
void check_reachable(uint64_t word);
void* allocate_variable(size_t bytes);

}  // namespace hip_stand_in
