#pragma once

#include <cstdint>

// What the module libdynagraph_onednn.so exports. It alone links oneDNN and OpenMP, so that all else starts
// on a machine without them.
extern "C" {

[[gnu::visibility("default")]] void dynagraph_onednn_version(int* major, int* minor, int* patch);

// product [m, n] = a [m, k] times b, which is [k, n] or, if transposed, [n, k], on the calling thread. The
// pitches are those of the rows. It returns null, or oneDNN's name for the failure.
[[gnu::visibility("default")]] const char* dynagraph_onednn_sgemm(const float* a, const float* b,
                                                                  int64_t b_pitch, bool transposed_b,
                                                                  float* product, int64_t product_pitch,
                                                                  int64_t m, int64_t n, int64_t k);
}
