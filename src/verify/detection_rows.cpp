#include "verify/detection_rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace dg {
namespace {

// Each output as [rows, columns].
std::optional<std::vector<Tensor>> as_tables(std::span<const Tensor> outputs) {
  const bool batched =
      std::ranges::all_of(outputs,
                          [](const Tensor& output) { return output.rank() >= 2 && output.extent(0) == 1; }) &&
      std::ranges::all_of(outputs,
                          [&](const Tensor& output) { return output.extent(1) == outputs[0].extent(1); }) &&
      (outputs.size() > 1 || outputs[0].rank() == 3);
  const int64_t axis = batched ? 1 : 0;
  std::vector<Tensor> tables;
  for (const Tensor& output : outputs) {
    if (output.rank() == 0 || output.extent(axis) != outputs[0].extent(axis)) return std::nullopt;
    const int64_t columns =
        element_count(Extents(output.extents().begin() + axis + 1, output.extents().end()));
    tables.push_back(output.reshaped({output.extent(axis), columns}));
  }
  return tables;
}

Tensor row_of(const Tensor& table, int64_t row) {
  const int64_t columns = table.extent(1);
  return {table.dtype(),
          {columns},
          table.data() + (row * columns * size_of(table.dtype())),
          Memory::kHost,
          table.owner()};
}

Box box_of(const Tensor& row) { return {row.float_at(0), row.float_at(1), row.float_at(2), row.float_at(3)}; }

Detection packed_detection(const Tensor& row) {
  Detection detection = {.box = box_of(row), .score = row.float_at(4)};
  if (row.count() == 6) detection.labels.push_back(row.int_at(5));
  return detection;
}

}  // namespace

double intersection_over_union(const Box& a, const Box& b) {
  double common = 1;
  for (const size_t axis : {0, 1}) {
    const auto [a_low, a_high] = std::minmax(a[axis], a[axis + 2]);
    const auto [b_low, b_high] = std::minmax(b[axis], b[axis + 2]);
    common *= std::max(0.0, std::min(a_high, b_high) - std::max(a_low, b_low));
  }
  const auto area = [](const Box& box) { return std::fabs((box[2] - box[0]) * (box[3] - box[1])); };
  return common > 0 ? common / (area(a) + area(b) - common) : 0;
}

std::optional<std::vector<Detection>> detection_rows(std::span<const Tensor> outputs) {
  const std::optional<std::vector<Tensor>> tables = outputs.empty() ? std::nullopt : as_tables(outputs);
  if (!tables) return std::nullopt;
  const auto with_columns = [&](int64_t columns) -> const Tensor* {
    const auto found = std::ranges::find_if(
        *tables, [&](const Tensor& table) { return is_float(table.dtype()) && table.extent(1) == columns; });
    return found == tables->end() ? nullptr : &*found;
  };
  const Tensor* scores = with_columns(1);
  const Tensor* boxes = with_columns(4);
  const bool packed = tables->size() == 1 && (with_columns(5) || with_columns(6));
  if (scores == nullptr && !packed) return std::nullopt;

  std::vector<Detection> rows(tables->front().extent(0));
  for (int64_t i = 0; i < std::ssize(rows); ++i) {
    for (const Tensor& table : *tables) {
      const Tensor row = row_of(table, i);
      if (packed) {
        rows[i] = packed_detection(row);
      } else if (&table == scores) {
        rows[i].score = row.float_at(0);
      } else if (&table == boxes) {
        rows[i].box = box_of(row);
      } else if (is_float(table.dtype())) {
        rows[i].others.push_back(row);
      } else {
        std::ranges::copy(row.ints(), std::back_inserter(rows[i].labels));
      }
    }
  }
  return rows;
}

std::string to_string(const Detection& detection) {
  return cat("score ", detection.score, detection.labels.empty() ? "" : ", label ", join(detection.labels),
             detection.box ? cat(", box [", join(*detection.box), "]") : "");
}

}  // namespace dg
