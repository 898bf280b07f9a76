#include "ir/ops/indexing.hpp"
#include "ir/ops/pooling.hpp"
#include "targets/gpu/codegen/element_writer.hpp"

// Elements that each take a short loop of their own.
namespace dg::gpu {

std::string reducer_name(Reduction kind, DType dtype, bool last, const Dim& length) {
  constexpr std::array<std::string_view, 4> kPlain = {"Sum", "Product", "Minimum", "Maximum"};
  if (kind < Reduction::kArgMin) return instance(kPlain[static_cast<size_t>(kind)], {dtype});
  const bool fits_rank = size_of(dtype) <= 4 && length.interval().max < UINT32_MAX;
  return instance(fits_rank ? "RankedExtreme" : "Extreme", {dtype, kind == Reduction::kArgMax, last});
}

// `open_loops` gives the elements and their position, inside the blocks that it opens.
Names ElementWriter::accumulate(const std::string& reducer, DType result, size_t lanes,
                                const std::function<std::pair<Names, Dim>()>& open_loops) {
  kernel().include("kernels/reducers.hpp");
  Names totals;
  for (size_t lane = 0; lane < lanes; ++lane) {
    kernel().line("auto ", totals.emplace_back(fresh_name("total")), " = ", reducer, "::none();");
  }
  const size_t outside = depth();
  const auto [items, position] = open_loops();
  for (size_t lane = 0; lane < lanes; ++lane) {
    kernel().assign(totals[lane],
                    cat(totals[lane], " + ", call(reducer + "::of", {items[lane], text(position)})));
  }
  while (depth() > outside) close();
  for (std::string& total : totals) total = let(type_name(result), total + ".result()");
  return totals;
}

Names ElementWriter::pool_elements(const Value& value, const Lanes& lanes) {
  const op::Pool& pool = *value.as<op::Pool>();
  const Value x = value.input(0);
  constexpr std::array kReductions = {Reduction::kMax, Reduction::kSum, Reduction::kArgMax};
  const bool takes_loaded_bytes = pool.kind == op::Pool::Kind::kMax && bindings_.stored.contains(x) &&
                                  (x.dtype() == DType::kI8 || x.dtype() == DType::kU8);
  return accumulate(
      takes_loaded_bytes ? instance("LoadedMaximum", {x.dtype()})
                         : reducer_name(kReductions[static_cast<size_t>(pool.kind)], x.dtype()),
      value.dtype(), lanes.size(), [&] {
        Shape source;
        for (int64_t axis = 0; axis < pool.window.rank(); ++axis) {
          const Dim position = lanes[0].coordinates[axis + 1] * pool.window.strides[axis] +
                               open_loop(pool.taps[axis]) * pool.window.dilations[axis] -
                               pool.window.pads[axis];
          open(cat("if (", text(position), " >= 0 && ", text(position), " < ", text(x.dim(axis + 1)), ')'));
          source.push_back(index(text(position), x.dim(axis + 1)));
        }
        const auto tap = [&](const Shape& at) { return joined(joined({at.front()}, source), {at.back()}); };
        return std::pair(elements(x, map_lanes(lanes, x.shape(), tap)),
                         index_at(axes_of(x.shape(), 1, x.rank() - 1), source).offset);
      });
}

Names ElementWriter::roi_align_elements(const Value& value, const Lanes& lanes) {
  kernel().include("kernels/roi_align.hpp");
  const op::RoiAlign& align = *value.as<op::RoiAlign>();
  const Value x = value.input(0);
  const Value boxes = value.input(1);
  const Shape& at = lanes[0].coordinates;
  const std::string image =
      checked_index(*value.instruction, 0, value.input(2), {{at[0]}, at[0]}, x.dim(0), false);
  const auto box_axis = [&](int64_t corner, int64_t bins) {
    return let("auto", call("RoiAxis", {boxes.dtype()},
                            {element_at(boxes, {at[0], corner}), element_at(boxes, {at[0], corner + 2}),
                             literal(boxes.dtype(), align.scale), align.half_pixel, bins, align.samples,
                             op::RoiAlign::kMostSamples}));
  };
  const Names axes = {box_axis(1, align.height), box_axis(0, align.width)};
  Names bins;
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    kernel().line("RoiBin<", x.dtype(), ", ", align.maximum, "> ", bins.emplace_back(fresh_name("bin")), ';');
  }

  const size_t outside = depth();
  Names samples;
  for (int64_t axis = 0; axis < 2; ++axis) {
    const std::string number = fresh_name("n");
    open(cat("for (i32 ", number, " = 0; ", number, " < ", axes[axis], ".samples; ++", number, ')'));
    samples.push_back(
        let("auto", call(axes[axis] + ".sample", {text(at[axis + 1]), number, text(x.dim(axis + 1))})));
  }
  open(cat("if (", image, " < 0 || !", samples[0], ".inside || !", samples[1], ".inside)"));
  for (const std::string& bin : bins) kernel().line(bin, ".add(0, 0);");
  kernel().line("continue;");
  close();
  for (int corner = 0; corner < 4; ++corner) {
    const Shape pixel = {index(image, x.dim(0)),
                         index(cat(samples[0], ".pixels[", corner / 2, ']'), x.dim(1)),
                         index(cat(samples[1], ".pixels[", corner % 2, ']'), x.dim(2))};
    const std::string weight = let(
        "auto", cat(samples[0], ".weights[", corner / 2, "] * ", samples[1], ".weights[", corner % 2, ']'));
    const Names values = elements(
        x, map_lanes(lanes, x.shape(), [&](const Shape& own) { return joined(pixel, {own.back()}); }));
    for (size_t lane = 0; lane < lanes.size(); ++lane)
      kernel().line(bins[lane], ".add(", weight, ", widen(", values[lane], "));");
  }
  while (depth() > outside) close();
  for (std::string& bin : bins)
    bin = let(type_name(x.dtype()), cat(bin, ".result(", axes[0], ".samples * ", axes[1], ".samples)"));
  return bins;
}

Names ElementWriter::search_elements(const Value& value, const Lanes& lanes) {
  const Value rising = value.input(0);
  const Code at = lambda("rising", {"i64"}, "i64", [&](const Names& given) {
    return element_at(rising, {index(given[0], rising.count())});
  });
  Names counts = elements(value.input(1), lanes);
  for (Code& key : counts) key = let("i64", call("count_below", {text(rising.count()), at, key}));
  return counts;
}

std::optional<Names> ElementWriter::window_elements(const Value& value, const Lanes& lanes) {
  if (value.as<op::Search>() != nullptr) return search_elements(value, lanes);
  if (const auto* reduce = value.as<op::Reduce>()) {
    const Value x = value.input(0);
    return accumulate(reducer_name(reduce->kind, x.dtype(), reduce->last), value.dtype(), lanes.size(), [&] {
      Shape along;
      for (const int64_t axis : reduce->axes) along.push_back(open_loop(x.dim(axis)));
      const auto item = [&](Shape at) {
        for (size_t i = 0; i < along.size(); ++i) at[reduce->axes[i]] = along[i];
        return at;
      };
      return std::pair(elements(x, map_lanes(lanes, x.shape(), item)), along.empty() ? Dim(0) : along[0]);
    });
  }
  const bool is_pool = value.as<op::Pool>() != nullptr;
  if (!is_pool && value.as<op::RoiAlign>() == nullptr) return std::nullopt;
  if (!lanes_agree(lanes, 0, value.rank() - 1)) return one_by_one(value, lanes);
  return is_pool ? pool_elements(value, lanes) : roi_align_elements(value, lanes);
}

}  // namespace dg::gpu
