#include "targets/cpu/onednn.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/shared_library.hpp"
#include "base/threads.hpp"
#include "onednn/module.hpp"

namespace dg::cpu {
namespace {

struct OneDnn {
  OneDnn() {
    // Our run path leads to it.
    const SharedLibrary module({"libdynagraph_onednn.so"});
    module.bind(version, "dynagraph_onednn_version");
    module.bind(sgemm, "dynagraph_onednn_sgemm");
  }

  decltype(dynagraph_onednn_version)* version;
  decltype(dynagraph_onednn_sgemm)* sgemm;
};

const OneDnn& onednn() {
  static const OneDnn instance;
  return instance;
}

}  // namespace

std::string onednn_version() {
  int major = 0;
  int minor = 0;
  int patch = 0;
  onednn().version(&major, &minor, &patch);
  return cat(major, '.', minor, '.', patch);
}

void sgemm(const Product& product) {
  constexpr int64_t kLeastSide = 64;
  // oneDNN cannot be interrupted, and takes a small part of a second over so many.
  constexpr double kMostProducts = 0x1p32;
  const Product& p = product;
  int64_t height = p.m;
  int64_t width = p.n;
  const auto across = [&] { return (p.n + width - 1) / width; };
  const auto tiles = [&] { return (p.m + height - 1) / height * across(); };
  const auto products = [&] { return static_cast<double>(height * width) * static_cast<double>(p.k); };
  while (std::max(height, width) >= 2 * kLeastSide &&
         (tiles() < thread_count() || products() > kMostProducts)) {
    int64_t& side = height >= width ? height : width;
    side = (side + 1) / 2;
  }
  parallel_for(tiles(), static_cast<int64_t>(products() / 32), [&](int64_t begin, int64_t end) {
    for (int64_t tile = begin; tile < end; ++tile) {
      const int64_t row = tile / across() * height;
      const int64_t column = tile % across() * width;
      const char* failure =
          onednn().sgemm(p.a + (row * p.k), p.b + (column * (p.transposed_b ? p.k : 1)),
                         p.transposed_b ? p.k : p.n, p.transposed_b, p.result + (row * p.n) + column, p.n,
                         std::min(height, p.m - row), std::min(width, p.n - column), p.k);
      if (failure != nullptr) throw DeviceError() << "dnnl_sgemm failed: " << failure;
    }
  });
}

}  // namespace dg::cpu
