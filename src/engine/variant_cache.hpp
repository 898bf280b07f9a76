#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>

namespace dg {

// A model that keeps meeting new values must not keep all their programs.
inline constexpr size_t kMostVariants = 32;

template <class T, class Make>
T& cached(std::map<std::string, T>& cache, const std::string& key, const Make& make) {
  if (const auto found = cache.find(key); found != cache.end()) return found->second;
  T made = make();
  if (cache.size() == kMostVariants) cache.erase(cache.begin());
  return cache[key] = std::move(made);
}

}  // namespace dg
