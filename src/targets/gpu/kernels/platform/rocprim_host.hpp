#pragma once

#include "kernels/platform/rocprim_std.hpp"

// What rocPRIM's host functions name. Nothing calls them, but they share files with the block algorithms.
namespace rocprim {

enum hipError_t { hipSuccess, hipErrorUnknown };
enum hipDeviceAttribute_t { hipDeviceAttributeCooperativeLaunch, hipDeviceAttributeMultiprocessorCount };
struct hipDeviceProp_t {
  int warpSize;
};
using hipDevice_t = int;
using hipMemcpyKind = int;
using hipStream_t = void*;

// clang-format off
template <class... Any> hipError_t hipDeviceGetAttribute(Any...);
template <class... Any> hipError_t hipGetDevice(Any...);
template <class... Any> hipError_t hipGetDeviceProperties(Any...);
template <class... Any> hipError_t hipMemcpyAsync(Any...);
template <class... Any> hipError_t hipMemcpyWithStream(Any...);
template <class... Any> hipError_t hipSetDevice(Any...);
template <class... Any> hipError_t hipStreamGetDevice(Any...);
template <class... Any> hipError_t hipStreamSynchronize(Any...);

namespace std {

template <class... Any> void make_tuple(Any...);
template <class... Any> void visit(Any...);
template <size_t, class Any> void get(Any);

struct Stream { Stream& operator<<(const char*); };
extern Stream cerr;
extern const char* const endl;

struct milli;
namespace chrono {
template <class...> struct duration { float count(); };
template <class To> To duration_cast(int);
struct high_resolution_clock {
  using time_point = int;
  static time_point now();
};
}  // namespace chrono
// clang-format on

}  // namespace std
}  // namespace rocprim
