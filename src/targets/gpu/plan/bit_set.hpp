#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace dg::gpu {

// A set of small numbers.
class BitSet {
 public:
  bool contains(size_t number) const {
    return number / kBits < words_.size() && (words_[number / kBits] >> (number % kBits) & 1) != 0;
  }

  void insert(size_t number) {
    words_.resize(std::max(words_.size(), (number / kBits) + 1));
    words_[number / kBits] |= uint64_t{1} << (number % kBits);
  }

  void insert(const BitSet& others) {
    words_.resize(std::max(words_.size(), others.words_.size()));
    for (size_t i = 0; i < others.words_.size(); ++i) words_[i] |= others.words_[i];
  }

 private:
  static constexpr size_t kBits = 64;

  std::vector<uint64_t> words_;
};

}  // namespace dg::gpu
