#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace dg {

// 128 bits of XXH3 as 32 hex digits: the same on every machine, so fit for cache keys and checksums.
std::string digest(std::string_view bytes);

uint64_t hash_bytes(const void* data, size_t size);

inline uint64_t hash_combine(uint64_t seed, uint64_t value) {
  const uint64_t mixed = (seed ^ value) * 0x9e3779b97f4a7c15ULL;
  return (mixed ^ (mixed >> 29)) + seed;
}

}  // namespace dg
