#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

// The innermost loops of convolutions, and of products whose second operand has been packed into panels.
namespace dg::cpu {

// A step multiplies four bytes of the input by four bytes of each filter, and adds that to a sum of 32 bits.
// Nothing saturates.
enum class Step : uint8_t {
  kReal,  // one f32
  kPair,  // two i16
  kQuad,  // four u8 of the input, and i8 of the filter
};
inline constexpr int64_t kStepBytes = 4;
inline constexpr int64_t kWidestPanel = 64;
// Up to so many rows, a product waits for its weights.
inline constexpr int64_t kFewRows = 6;

// Of a row's input in bytes, and of its sums in elements.
struct RowOffsets {
  int64_t input;
  int64_t sums;
};

// A sum's terms are stretches of neighbours in the input, which start so many bytes after its row's offset.
struct Rows {
  const std::byte* x;
  std::span<const RowOffsets> offsets;
  std::span<const int64_t> stretches;
  // If a depthwise convolution's windows are cut short: for each row, how many taps it has, and their
  // numbers.
  const int64_t* taps = nullptr;
  bool have_sums = false;  // which are added to, in place of the bias
  bool are_few = false;    // in the whole product, however it is shared out: it changes the order of the sums
};

// Some columns of the weights, as [stretch, step, column], with zeros up to a whole vector of columns.
struct Panel {
  const std::byte* weights;
  int64_t steps;
  int64_t columns;
  const void* bias;  // or null
};

// Some steps of a panel whose weights are (code - zero) * scale. Each block of steps has a row of scales, one
// of zero points, and rows of words whose first code has the lowest bits.
struct CodedPanel {
  const std::byte* blocks;
  int64_t bits;
  int64_t block;
  int64_t steps;
  int64_t vectors;  // in a row
};

struct PanelKernels {
  using Multiply = void (*)(const Rows& rows, const Panel& panel, void* sums);

  int64_t lanes;
  int64_t most_columns;
  // For each Step. That for quads is null unless the processor has an instruction for them.
  std::array<Multiply, 3> multiply;
  // For a depthwise convolution of f32, or of i16. Its panel is [taps, channels], with no zeros.
  std::array<Multiply, 2> multiply_channels;
  // Writes them as a panel of f32, and returns the next block.
  const std::byte* (*widen)(const CodedPanel& panel, std::byte* to);
};

// Those for this processor.
const PanelKernels& panel_kernels();

}  // namespace dg::cpu
