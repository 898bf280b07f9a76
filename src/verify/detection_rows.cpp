#include "verify/detection_rows.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace dg {
namespace {

// The columns of a packed row: the box, the score, the label, and what else the task has.
constexpr int64_t kScoreColumn = 4;
constexpr int64_t kLabelColumn = 5;
constexpr int64_t kPlainColumns = 6;

int64_t columns_of(const Tensor& output, int64_t rows_axis) {
  return element_count(Extents(output.extents().begin() + rows_axis + 1, output.extents().end()));
}

Tensor elements_of(const Tensor& tensor, int64_t first, int64_t count) {
  return {tensor.dtype(),
          {count},
          tensor.data() + (first * size_of(tensor.dtype())),
          Memory::kHost,
          tensor.owner()};
}

Box box_of(const Tensor& row) { return {row.float_at(0), row.float_at(1), row.float_at(2), row.float_at(3)}; }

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

// The normal distribution with the mean and the covariance of a box's points.
struct Gaussian {
  double x, y, xx, yy, xy;

  double determinant() const { return (xx * yy) - (xy * xy); }
};

Gaussian gaussian_of(const Box& box, double angle) {
  const double along = std::pow(box[2] - box[0], 2) / 12;
  const double across = std::pow(box[3] - box[1], 2) / 12;
  const double cos = std::cos(angle);
  const double sin = std::sin(angle);
  return {(box[0] + box[2]) / 2, (box[1] + box[3]) / 2, (along * cos * cos) + (across * sin * sin),
          (along * sin * sin) + (across * cos * cos), (along - across) * cos * sin};
}

// 1 less the Hellinger distance.
double probabilistic_iou(const Gaussian& a, const Gaussian& b) {
  const Gaussian mix = {a.x - b.x, a.y - b.y, (a.xx + b.xx) / 2, (a.yy + b.yy) / 2, (a.xy + b.xy) / 2};
  const double mahalanobis =
      ((mix.yy * mix.x * mix.x) - (2 * mix.xy * mix.x * mix.y) + (mix.xx * mix.y * mix.y)) /
      mix.determinant();
  const double bhattacharyya =
      (mahalanobis / 8) + (std::log(mix.determinant() / std::sqrt(a.determinant() * b.determinant())) / 2);
  return std::isnan(bhattacharyya) ? 0 : 1 - std::sqrt(-std::expm1(-std::max(bhattacharyya, 0.0)));
}

}  // namespace

double overlap(const Detection& a, const Detection& b) {
  if (!a.box || !b.box) return 0;
  if (!a.angle || !b.angle) return intersection_over_union(*a.box, *b.box);
  return probabilistic_iou(gaussian_of(*a.box, *a.angle), gaussian_of(*b.box, *b.angle));
}

std::string to_string(const Detection& detection) {
  return cat("score ", detection.score, detection.labels.empty() ? "" : ", label ", join(detection.labels),
             detection.box ? cat(", box [", join(*detection.box), "]") : "",
             detection.angle ? cat(" turned by ", *detection.angle) : "");
}

std::optional<DetectionLayout> DetectionLayout::of(std::span<const Tensor> outputs) {
  if (std::optional<DetectionLayout> batched = with_rows_axis(outputs, 1)) return batched;
  return with_rows_axis(outputs, 0);
}

std::optional<DetectionLayout> DetectionLayout::with_rows_axis(std::span<const Tensor> outputs,
                                                               int64_t axis) {
  // A float output of the lowest rank that has columns, or else any, shows the numbers of images and rows.
  auto lead = std::ranges::find_if(
      outputs, [&](const Tensor& output) { return is_float(output.dtype()) && output.rank() == axis + 2; });
  if (lead == outputs.end() &&
      (axis == 0 || (outputs.size() > 1 && outputs[0].rank() > 1 && outputs[0].extent(0) == 1)))
    lead = outputs.begin();
  if (lead == outputs.end() || lead->rank() <= axis) return std::nullopt;

  DetectionLayout layout;
  layout.outputs_.assign(outputs.begin(), outputs.end());
  layout.rows_axis_ = axis;
  for (const Tensor& output : outputs) {
    const bool of_floats = is_float(output.dtype());
    const bool per_image = axis == 1 && output.rank() > 0 && output.extent(0) == lead->extent(0);
    if (per_image && of_floats && output.rank() == 4 && outputs.size() == 2 &&
        output.extent(1) + kPlainColumns == columns_of(*lead, axis)) {
      layout.roles_.push_back(Role::kPrototypes);
    } else if (output.rank() > axis && output.extent(0) == lead->extent(0) &&
               output.extent(axis) == lead->extent(axis)) {
      layout.roles_.push_back(of_floats ? Role::kOther : Role::kLabels);
    } else if (per_image && !of_floats && output.count() == output.extent(0) &&
               std::ranges::count(layout.roles_, Role::kCount) == 0) {
      layout.roles_.push_back(Role::kCount);
    } else {
      return std::nullopt;
    }
  }
  layout.assign(Role::kBoxes, 4, 4);
  if (layout.assign(Role::kScores, 1, 1)) return layout;
  if (layout.assign(Role::kPacked, kLabelColumn, axis == 1 ? INT64_MAX : kPlainColumns) &&
      std::ranges::count(layout.roles_, Role::kBoxes) == 0 && layout.check_packed_columns()) {
    return layout;
  }
  return std::nullopt;
}

// Gives the role to the first float output that suits it.
bool DetectionLayout::assign(Role role, int64_t least_columns, int64_t most_columns) {
  for (size_t i = 0; i < roles_.size(); ++i) {
    if (roles_[i] != Role::kOther) continue;
    const int64_t columns = columns_of(outputs_[i], rows_axis_);
    if (columns < least_columns || columns > most_columns) continue;
    roles_[i] = role;
    if (role != Role::kBoxes) scored_ = i;
    return true;
  }
  return false;
}

// Any tensor has seven columns or more, so only whole labels tell such rows from logits.
bool DetectionLayout::check_packed_columns() {
  const Tensor& packed = outputs_[scored_];
  const int64_t columns = columns_of(packed, rows_axis_);
  const int64_t extra = columns - kPlainColumns;
  if (extra <= 0) return true;
  keypoints_have_confidences_ = extra % 3 == 0;
  for (int64_t i = 0; i < packed.count(); ++i) {
    const double value = packed.float_at(i);
    const int64_t column = i % columns;
    if (column == kLabelColumn && value != std::floor(value)) return false;
    if (column >= kPlainColumns && column % 3 == 2 && (value < 0 || value > 1))
      keypoints_have_confidences_ = false;
  }
  return true;
}

std::optional<size_t> DetectionLayout::prototypes() const {
  const auto found = std::ranges::find(roles_, Role::kPrototypes);
  return found == roles_.end() ? std::nullopt : std::optional<size_t>(found - roles_.begin());
}

bool DetectionLayout::fits(std::span<const Tensor> outputs) const {
  const auto same_type = [](const Tensor& a, const Tensor& b) {
    return a.dtype() == b.dtype() && a.rank() == b.rank();
  };
  if (!std::ranges::equal(outputs, outputs_, same_type)) return false;
  const int64_t rows = outputs[scored_].extent(rows_axis_);
  // Where there are no rows, runtimes disagree on the other extents of a mask.
  const bool either_is_empty = rows == 0 || outputs_[scored_].extent(rows_axis_) == 0;
  for (size_t i = 0; i < outputs.size(); ++i) {
    Extents wanted = outputs_[i].extents();
    if (has_rows(roles_[i])) wanted[rows_axis_] = rows;
    if (roles_[i] == Role::kOther && either_is_empty)
      std::copy(outputs[i].extents().begin() + rows_axis_ + 1, outputs[i].extents().end(),
                wanted.begin() + rows_axis_ + 1);
    if (outputs[i].extents() != wanted) return false;
  }
  return true;
}

void DetectionLayout::read_packed(const Tensor& row, Detection& detection) const {
  const Box box = box_of(row);
  detection.box = box;
  detection.score = row.float_at(kScoreColumn);
  if (row.count() > kLabelColumn) detection.labels.push_back(row.int_at(kLabelColumn));
  const int64_t extra = row.count() - kPlainColumns;
  if (prototypes()) {
    detection.others.push_back(elements_of(row, kPlainColumns, extra));
  } else if (extra == 1) {
    const auto [x, y, width, height] = box;
    detection.box = {x - (width / 2), y - (height / 2), x + (width / 2), y + (height / 2)};
    detection.angle = row.float_at(kPlainColumns);
  } else {
    for (int64_t i = 0; i < extra; ++i) {
      const bool is_confidence = keypoints_have_confidences_ && i % 3 == 2;
      (is_confidence ? detection.confidences : detection.keypoints)
          .push_back(row.float_at(kPlainColumns + i));
    }
  }
}

// Rows are numbered through all the images.
Detection DetectionLayout::read_row(std::span<const Tensor> outputs, int64_t row) const {
  Detection detection;
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!has_rows(roles_[i])) continue;
    const int64_t columns = columns_of(outputs[i], rows_axis_);
    const Tensor values = elements_of(outputs[i], row * columns, columns);
    if (roles_[i] == Role::kPacked) read_packed(values, detection);
    if (roles_[i] == Role::kScores) detection.score = values.float_at(0);
    if (roles_[i] == Role::kBoxes) detection.box = box_of(values);
    if (roles_[i] == Role::kOther) detection.others.push_back(values);
    if (roles_[i] == Role::kLabels) std::ranges::copy(values.ints(), std::back_inserter(detection.labels));
  }
  return detection;
}

std::vector<std::vector<Detection>> DetectionLayout::read(std::span<const Tensor> outputs) const {
  const int64_t rows = outputs[scored_].extent(rows_axis_);
  const auto counts = std::ranges::find(roles_, Role::kCount);
  std::vector<std::vector<Detection>> images(is_batched() ? outputs[scored_].extent(0) : 1);
  for (int64_t image = 0; image < std::ssize(images); ++image) {
    const bool is_counted = counts != roles_.end();
    const int64_t count = is_counted ? outputs[counts - roles_.begin()].int_at(image) : rows;
    for (int64_t row = 0; row < std::min(count, rows); ++row) {
      Detection detection = read_row(outputs, (image * rows) + row);
      if (!is_batched() || is_counted || detection.score != 0) images[image].push_back(std::move(detection));
    }
    // A count beyond the rows must not pass for a full image.
    if (count > rows) images[image].push_back({.score = static_cast<double>(count)});
  }
  return images;
}

}  // namespace dg
