#pragma once

#include <cstddef>
#include <cstdint>

// The loops that move elements of `width` bytes.
namespace dg::cpu {

// `repeats` rows of `count` positions: start + row * step + column * stride.
struct Block {
  int64_t start;
  int64_t count;
  int64_t stride = 1;
  int64_t repeats = 1;
  int64_t step = 0;
};

// What a gather adds to each position of a block: the offset of the row that an index picks.
struct Picks {
  int64_t offset(int64_t at) const { return (indices[at] + (indices[at] < 0 ? rows : 0)) * row_size; }

  const int64_t* indices;
  int64_t rows;
  int64_t row_size;
  int64_t stride = 0;  // among the indices, as the block's are among the positions
  int64_t step = 0;
};

// The rows of the copy start `pitch` elements apart.
void copy_block(void* to, int64_t pitch, const void* array, const Block& block, size_t width);
void copy_picked(void* to, const void* array, const Block& block, const Picks& picks, size_t width);

}  // namespace dg::cpu
