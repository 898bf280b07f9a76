#pragma once

// How the kernels that span the whole device divide their work. The host includes this file too.
namespace dgk {

struct Tiles {
  int threads;
  int items;       // of each thread
  int most_parts;  // see Parts

  constexpr int size() const { return threads * items; }
};

constexpr int kDigitBits = 8;
constexpr int kDigits = 1 << kDigitBits;

constexpr Tiles sort_tiles(int key_bytes) { return {512, 32 / key_bytes, 256}; }
constexpr Tiles scan_tiles(int total_bytes) { return {256, total_bytes > 4 ? 8 : 16, 1024}; }
constexpr Tiles mask_tiles() { return {256, 8, 1024}; }
constexpr Tiles segment_tiles() { return {256, 4, 1024}; }

}  // namespace dgk
