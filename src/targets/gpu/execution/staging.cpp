#include "targets/gpu/execution/staging.hpp"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/threads.hpp"

namespace dg::gpu {
namespace {

constexpr size_t kCacheLine = 64;

// The device reads lines that lie in a core's cache at half the speed of those in memory.
void copy_past_caches(std::byte* to, const std::byte* from, size_t lines) {
#ifdef __SSE2__
  for (size_t at = 0; at < lines * kCacheLine; at += sizeof(__m128i)) {
    _mm_stream_si128(reinterpret_cast<__m128i*>(to + at),
                     _mm_loadu_si128(reinterpret_cast<const __m128i*>(from + at)));
  }
  _mm_sfence();
#else
  std::memcpy(to, from, lines * kCacheLine);
#endif
}

}  // namespace

void write_for_device(std::byte* to, const std::byte* from, size_t bytes) {
  // One core is slower than the bus, but others take as long to wake as it does over this much.
  constexpr size_t kFewestSharedBytes = 1 << 20;
  const size_t head = std::min(-reinterpret_cast<uintptr_t>(to) % kCacheLine, bytes);
  const size_t lines = (bytes - head) / kCacheLine, tail = head + (lines * kCacheLine);
  const ScopedThreads threads(bytes >= kFewestSharedBytes ? threads_for_memory() : 1);
  parallel_for(static_cast<int64_t>(lines), kCacheLine, [&](int64_t first, int64_t end) {
    const size_t at = head + (first * kCacheLine);
    copy_past_caches(to + at, from + at, end - first);
  });
  std::memcpy(to, from, head);
  std::memcpy(to + tail, from + tail, bytes - tail);
}

}  // namespace dg::gpu
