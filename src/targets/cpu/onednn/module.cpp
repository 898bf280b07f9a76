#include "module.hpp"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

// <omp.h> lies in the compiler's own folder, where clang-tidy does not find it.
extern "C" int omp_get_max_threads();
extern "C" void omp_set_num_threads(int threads);

void dynagraph_onednn_version(int* major, int* minor, int* patch) {
  *major = dnnl_version()->major;
  *minor = dnnl_version()->minor;
  *patch = dnnl_version()->patch;
}

const char* dynagraph_onednn_sgemm(const float* a, const float* b, int64_t b_pitch, bool transposed_b,
                                   float* product, int64_t product_pitch, int64_t m, int64_t n, int64_t k) {
  // The thread may be the host's, with its own use for OpenMP.
  const int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  const dnnl_status_t status =
      dnnl_sgemm('N', transposed_b ? 'T' : 'N', m, n, k, 1, a, k, b, b_pitch, 0, product, product_pitch);
  omp_set_num_threads(threads);
  return status == dnnl_success ? nullptr : dnnl_status2str(status);
}
