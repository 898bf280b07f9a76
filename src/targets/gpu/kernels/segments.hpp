#pragma once

#include "kernels/parts.hpp"
#include "kernels/reducers.hpp"
#include "kernels/tiles.hpp"

// A segmented reduction: entries that are sorted by their row are combined into those rows of a matrix. The
// entries are shared out evenly, so a row that has most of them takes no longer than many rows would.
namespace dgk {

// A thread takes `Width` adjacent columns, and `Across` threads lie side by side.
template <class Partial, int Width, int Across>
class Segments {
  static constexpr int kThreads = segment_tiles().threads, kItems = segment_tiles().items;
  static constexpr int kMostParts = segment_tiles().most_parts;
  static constexpr int kAlong = kThreads / Across, kTile = kAlong * kItems;

 public:
  using Totals = Vec<Partial, Width>;

  DG_DEVICE Segments(i64 entries, i64 columns, int most_parts = kMostParts)
      : vectors_(columns / Width),
        strips_(entries == 0 ? 0 : (vectors_ + Across - 1) / Across),
        parts_(Parts::of(strips_, entries, kTile, most_parts)) {}

  // `load(entry, vector)` gives Totals. The last row of a part may go on in the next, so if there are
  // several, its total is left in `carries`.
  template <class RowAt, class Load, class T>
  DG_DEVICE void reduce(RowAt row_at, Load load, Span<T> matrix, Span<Totals> carries) const {
    parts_.for_each(strips_, [&](i64 strip, i64 part) {
      const i64 wanted = strip * Across + thread_id() % Across, vector = least(wanted, vectors_ - 1);
      const i64 end = parts_.end(part);
      Run carried = {-1, none()};
      for (i64 tile = parts_.first(part); tile < end; tile += kTile) {
        const i64 first = tile + along() * kItems;
        Run runs[kItems];
        DG_UNROLL
        for (int i = 0; i < kItems; ++i) {
          const i64 entry = least(first + i, end - 1);
          const Totals totals = load(entry, vector);
          runs[i] = {i64(row_at(entry)), first + i < end ? totals : none()};
        }
        find_ended(runs, carried);
        if (wanted < vectors_) apply(runs, vector, matrix);
      }
      if (along() != 0 || wanted >= vectors_) return;
      const Run last[1] = {carried};
      parts_.count == 1 ? apply(last, vector, matrix)
                        : void(carries[part * vectors_ + vector] = carried.totals);
    });
  }

  // The second launch. The carries are entries like the others, and few enough for one tile.
  template <class RowAt, class T>
  DG_DEVICE void reduce_carries(RowAt row_at, Span<const Totals> carries, Span<T> matrix) const {
    if (parts_.count == 1) return;
    Segments<Partial, Width, 1>(parts_.count, vectors_ * Width, 1)
        .reduce([&](i64 part) { return row_at(parts_.end(part) - 1); },
                [&](i64 part, i64 vector) { return carries[part * vectors_ + vector]; }, matrix, {});
  }

 private:
  // The last row of some entries, and the total of those that belong to it.
  struct Run {
    i64 row;
    Totals totals;

    DG_DEVICE Run operator+(Run later) const {
      DG_UNROLL
      for (int i = 0; i < Width; ++i) {
        if (row == later.row) later.totals.v[i] = totals.v[i] + later.totals.v[i];
      }
      return later;
    }
  };

  DG_DEVICE static u32 along() { return thread_id() / Across; }

  // Adding 0.0 would change a sum of -0.0.
  DG_DEVICE static Totals none() {
    Partial identity = Partial::none();
    if (identity.value == 0) identity.value = -identity.value;
    Totals totals;
    DG_UNROLL
    for (Partial& total : totals.v) total = identity;
    return totals;
  }

  // Turns each entry into the run that has ended just before it, with the row -1 if none has.
  DG_DEVICE static void find_ended(Run (&runs)[kItems], Run& carried) {
    DG_SHARED Run through[kThreads];
    Run own = along() == 0 ? carried + runs[0] : runs[0];
    DG_UNROLL
    for (int i = 1; i < kItems; ++i) own = own + runs[i];
    sync_block();
    DG_NO_UNROLL
    for (u32 distance = Across;; distance *= 2) {
      through[thread_id()] = own;
      sync_block();
      const bool goes_on = thread_id() >= distance && through[thread_id() - distance].row == own.row;
      if (goes_on) own = through[thread_id() - distance] + own;
      if (!sync_block_or(goes_on)) break;
    }
    Run run = along() == 0 ? carried : through[thread_id() - Across];
    carried = through[kThreads - Across + thread_id() % Across];
    DG_UNROLL
    for (Run& entry : runs) {
      const Run ended = {run.row == entry.row ? -1 : run.row, run.totals};
      run = run + entry;
      entry = ended;
    }
  }

  // After a fault a row may lie outside.
  template <int Count, class T>
  DG_DEVICE void apply(const Run (&runs)[Count], i64 vector, Span<T> matrix) const {
    const auto offset = [&](int i) { return (runs[i].row * vectors_ + vector) * Width; };
    const auto exists = [&](int i) { return runs[i].row >= 0 && offset(i) < matrix.size; };
    Vec<T, Width> elements[Count] = {};
    DG_UNROLL
    for (int i = 0; i < Count; ++i) {
      if (exists(i)) elements[i] = matrix.template load<Width>(offset(i));
    }
    DG_UNROLL
    for (int i = 0; i < Count; ++i) {
      DG_UNROLL
      for (int lane = 0; lane < Width; ++lane)
        elements[i].v[lane] = (Partial::of(elements[i].v[lane], 0) + runs[i].totals.v[lane]).result();
      if (exists(i)) matrix.template store<Width>(offset(i), elements[i]);
    }
  }

  i64 vectors_;  // in a row
  i64 strips_;   // of `Across` vectors
  Parts parts_;
};

}  // namespace dgk
