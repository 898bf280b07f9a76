#include <array>

#include "targets/gpu/kernels/tiles.hpp"
#include "targets/gpu/lowering/ranker.hpp"

// The launches of kernels/radix_sort.hpp. All passes have one source, and differ in their arguments.
namespace dg::gpu {
namespace {

class SortLowering {
 public:
  SortLowering(Lowering& lowering, const Ordering& ordering)
      : lowering_(lowering),
        ordering_(ordering),
        key_type_(size_of(ordering.keys.dtype) == 8 ? DType::kU64 : DType::kU32),
        tiles_(dgk::sort_tiles(static_cast<int>(size_of(key_type_)))),
        parts_(
            most_parts(lowering.plan, ordering.rows(), ordering.length(), tiles_.size(), tiles_.most_parts)),
        range_(lowering.plan.add_counters(2)),
        counts_(lowering.plan.add_scratch(DType::kU32, parts_ * dgk::kDigits)) {
    PlanBuilder& plan = lowering.plan;
    for (Side& side : sides_) {
      const Dim count = plan.bound(ordering.keys.count());
      side = {plan.add_scratch(key_type_, count), plan.add_scratch(DType::kU32, count)};
    }
    start();
    move(0);
    // The keys of a narrow type may straddle a multiple of its size.
    const auto passes = static_cast<int>(std::min(size_of(ordering.keys.dtype) + 1, size_of(key_type_)));
    for (int pass = 1; pass < passes; ++pass) {
      const Dim reached = int64_t{1} << (pass * dgk::kDigitBits);
      plan.when(ordering.limit ? less(reached, plan.bound(*ordering.limit)) : 1, [&] {
        count(pass);
        move(pass);
      });
    }
  }

 private:
  struct Side {
    BufferId keys = 0;
    BufferId positions = 0;
  };

  FusionKernel open(const std::string& name) const {
    return {lowering_, name, tiles_.threads, "kernels/radix_sort.hpp"};
  }

  void launch(FusionKernel& written, const char* step, const Terms& arguments) const {
    constexpr int64_t kMostBlocks = 4096;
    KernelWriter& kernel = written.kernel;
    const Code sort =
        call("RadixSort", {key_type_},
             {kernel.size(ordering_.rows()), kernel.size(ordering_.length()), kernel.table(range_)});
    kernel.run(call(sort + step, arguments));
    written.launch(min(parts_, kMostBlocks));
  }

  void start() const {
    FusionKernel written = open("sort_start");
    written.kernel.defer_faults();
    const Code source = written.code.lambda("source", {"i64", "i64"}, key_type_, [&](const Names& at) {
      return call("sort_key", {ordering_.largest, ordering_.keys.dtype},
                  {ordering_.key_at(written.code, at[0], at[1])});
    });
    launch(written, ".start", {source, written.kernel.write(sides_[0].keys), written.kernel.write(counts_)});
  }

  void count(int pass) const {
    FusionKernel written = open("sort_count");
    KernelWriter& kernel = written.kernel;
    launch(written, ".count",
           {kernel.number(pass), kernel.read(sides_[pass % 2].keys), kernel.write(counts_)});
  }

  void move(int pass) const {
    FusionKernel written = open("sort_move");
    KernelWriter& kernel = written.kernel;
    kernel.set_resident_blocks(2);
    ElementWriter& code = written.code;
    const DType dtype = ordering_.keys.dtype;
    const Code emit = code.procedure("emit", {"i64", "i64", key_type_, "i64"}, [&](const Names& given) {
      const Code &row = given[0], &place = given[1], &position = given[3];
      code.when(ordering_.k == ordering_.length() ? "" : cat(place, " < ", kernel.size(ordering_.k)), [&] {
        const Code again = code.lambda("again", {}, dtype, [&](const Names& /*none*/) {
          return is_float(dtype) ? ordering_.key_at(code, row, position) : "{}";
        });
        ordering_.store(code, row, place,
                        call("element_of_key", {ordering_.largest, dtype}, {given[2], again}), position);
      });
    });
    const Side &from = sides_[pass % 2], &to = sides_[1 - (pass % 2)];
    launch(written, ".move",
           {kernel.number(pass), kernel.read(counts_), kernel.read(from.keys), kernel.read(from.positions),
            kernel.write(to.keys), kernel.write(to.positions), emit});
  }

  Lowering& lowering_;
  const Ordering& ordering_;
  DType key_type_;
  dgk::Tiles tiles_;
  Dim parts_;
  size_t range_;
  BufferId counts_;
  std::array<Side, 2> sides_;
};

}  // namespace

// Selecting costs a pass over the row, or over its short list, for each 1,024 results.
Dim is_worth_sorting(const PlanBuilder& plan, const Dim& rows, const Dim& length, const Dim& k) {
  constexpr int64_t kFewResults = 4096, kMostFromShortlist = 32768, kSparse = 64;
  constexpr int64_t kFewRows = 8, kLongForOneBlock = 1 << 17, kLongest = (int64_t{1} << 32) - 1;
  // The bound is named too, so that the host can leave the launches out.
  const auto exceeds = [&](const Dim& size, int64_t limit) {
    return both(less(limit, plan.bound(size)), less(limit, size));
  };
  Dim pays = exceeds(k, kFewResults);
  if (rows != 1) {
    pays = either(pays, both(less_equal(rows, kFewRows), exceeds(length, kLongForOneBlock)));
  } else if (k != length) {
    pays = both(pays, less(min(floor_div(length, kSparse), kMostFromShortlist), k));
  }
  return both(pays, less_equal(length, kLongest));
}

void sort_rows(Lowering& lowering, const Ordering& ordering) { const SortLowering sort(lowering, ordering); }

}  // namespace dg::gpu
