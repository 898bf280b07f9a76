#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/dim_values.hpp"
#include "ir/layout.hpp"
#include "ir/module.hpp"
#include "runtime/backend.hpp"
#include "targets/gpu/solvers/epilogue.hpp"

namespace dg::gpu {

inline constexpr int64_t kMostSmallOffset = int64_t{1} << 30;

// An operand where it lies: in a parameter or a constant of the region.
struct Operand {
  Value source;
  Matrices at;
};

// A contraction fusion in one form: result[row, filter] is a sum over taps x channels. A matrix product, and
// a convolution that reads each pixel once, have no axes. For attention, the instances are the heads, the
// rows the queries, and the channels and filters the widths of the keys and the values.
struct Problem {
  struct Axis {
    Dim input, output, taps;
    int64_t stride = 1, dilation = 1;
    Dim pad;
  };

  struct Attention {
    Dim keys;
    Operand k, v;
    Matrices result;
  };

  // Of a grouped product: one instance, whose runs of rows each have a matrix of weights.
  struct RowGroups {
    Value ends;
    int64_t count;
  };

  const Instruction* fusion = nullptr;
  const Instruction* instruction = nullptr;  // the contraction itself
  DType dtype = DType::kF32;
  Epilogue epilogue;

  Dim instances = 1;  // of a matrix product, each with a second operand of its own
  Dim batch;
  int64_t groups = 1;
  Dim channels;  // of one group
  Dim filters;   // of one group
  std::vector<Axis> axes;
  bool transposed = false;
  int64_t fill = 0;
  std::optional<Attention> attention;
  std::optional<RowGroups> row_groups;

  Operand x;
  // The second operand, if it lies with a row for each filter, or for each step along the sums.
  std::optional<Operand> by_filter, by_depth;
  // Or else the `dequantize` that gives it.
  const Instruction* packed = nullptr;
  Value bias_source;
  // The operands that are constants.
  std::optional<Tensor> weights;
  std::optional<Tensor> bias;

  // The host knows its sizes, and that it runs.
  bool host_driven = false;
  bool host_knows_images = false;  // their sizes, if not their number
  bool is_in_map = false;          // each trip then has its own operands
  // Over host symbols: the sizes for which it stands.
  Dim size_class = 1;
  // Values for its symbols, at which solvers are compared; and whether a kernel may run at those.
  SizeValues typical;
  bool can_be_tried = true;

  DType result_dtype() const { return epilogue.result.dtype(); }
  Dim rows() const;  // of one instance
  Dim weight_matrices() const { return row_groups ? row_groups->count : instances; }
  // At most so many tiles cover the rows, if none has two matrices of weights.
  Dim row_tiles(int64_t height) const;
  // Of a convolution's images, or empty.
  Shape image_sizes() const;
  double typical_rows_of_matrix() const { return typically(rows()) / (row_groups ? row_groups->count : 1); }
  Dim taps() const;
  Dim depth() const { return taps() * channels; }
  Dim sums() const { return instances * rows() * groups * filters; }
  double typically(const Dim& size) const { return static_cast<double>(typical.evaluate(size)); }
  Shape multiplication_factors() const;
  double multiplications() const;
  // Whether every offset that a kernel forms, also into the padding, fits 32 bits.
  bool has_small_offsets() const;
};

// How many leading axes of a contraction's first operand number its matrices.
int64_t batch_axes(const Instruction& contraction);

// All that a choice of solver depends on, as "f16 n1 g1 c64 k64 [56>56 t3 s1 d1 p1] ... bias:f32 > max
// to_f16". A size that varies shows its typical value after a ~.
std::string describe(const Problem& problem);

// Those of a stage, also inside its `if`s. With `size_classes`, one whose rows vary comes once for each
// class.
std::vector<Problem> find_problems(const Stage& stage, bool size_classes);

}  // namespace dg::gpu
