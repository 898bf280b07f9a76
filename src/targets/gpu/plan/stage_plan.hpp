#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/dim_values.hpp"
#include "runtime/target.hpp"
#include "targets/gpu/device/device.hpp"

// A stage, lowered: buffers, the steps that use them, and the layout of its table in device memory.
namespace dg::gpu {

using BufferId = size_t;

struct Buffer {
  enum class Kind : uint8_t { kArena, kWeights, kInput, kOutput, kReport, kView };

  Kind kind = Kind::kArena;
  TensorType type;  // at its true size
  Dim capacity;     // in elements, over host symbols
  Tensor weights;
  size_t slot = 0;  // of an input or output: the table's word that holds its address
  bool scratch = false;
  BufferId whole = 0;                   // of a view: the buffer of the arena in which it lies,
  Dim offset;                           // and where, in elements, which the data may decide
  std::optional<BufferId> starts_with;  // a view whose elements are already its first ones

  bool is_port() const { return kind == Kind::kInput || kind == Kind::kOutput; }
  bool has_fixed_address() const { return !is_port() && kind != Kind::kView; }
};

// A word of a kernel's argument, after the table's address: a buffer's address, or a number that the host
// knows.
using Argument = std::variant<BufferId, Dim>;

// A TileMap whose place and sizes are yet to be filled in. They are over host symbols, and in elements.
struct PlannedTileMap {
  BufferId buffer;
  int64_t element_bytes;
  Dim offset;
  std::vector<Dim> extents;
  std::vector<Dim> steps;
  std::vector<int64_t> box;
  std::vector<TileMap::Walk> walks;
};

struct KernelWork {
  KernelSource source;
  std::array<Dim, 3> blocks = {1, 1, 1};  // over host symbols; clamped to what a grid allows
  int threads = 1;
  int shared_bytes = 0;
  std::vector<Argument> arguments;
  std::vector<PlannedTileMap> tile_maps;  // their words follow the arguments'
  bool starts_early = false;              // it waits by itself for the kernels before it
  std::vector<BufferId> buffers;          // that it touches
  int cluster = 1;
};

// A call into a vendor's library. `bind` runs before recording, once for each set of host sizes and
// addresses, and may be slow; what it returns only issues the work. Contexts call it from their own threads.
struct LibraryWork {
  std::function<Issue(Device&, const SizeValues&, std::span<const DeviceSpan>)> bind;
  std::vector<BufferId> buffers;  // whose spans `bind` gets
  std::vector<Dim> sizes;         // all that it reads of the host's
};

struct Step {
  StepInfo info;
  std::variant<KernelWork, LibraryWork> work;
  std::vector<BufferId> reads;
  std::vector<BufferId> writes;
  std::vector<size_t> after;
  // The library's step that this one replaces, at sizes that the library refuses. Otherwise it does not run.
  std::optional<size_t> stands_in_for;
  // Over host symbols: the class of sizes at which it runs.
  Dim when = 1;
  bool is_in_layers = false;  // of a map
  Shape multiplications;      // as factors, if it is a contraction
};

// Fills in a step's sizes and addresses. `kernel` is null for a library's step; `buffers` is by BufferId.
Issue bind_step(const Step& step, std::shared_ptr<const Kernel> kernel, Device& device, DeviceSpan table,
                std::span<const DeviceSpan> buffers, SizeEvaluator& sizes);
// Equal wherever `bind_step` would give the same, and never empty.
Extents signature_of(const Step& step, std::span<const DeviceSpan> buffers, SizeEvaluator& sizes);

// A place in a kernel that can fault. Its two words hold whether it did, and the lowest bad index.
struct FaultSite {
  enum class Kind : uint8_t { kIndex, kIndexFromStart, kDivision };

  Kind kind = Kind::kIndex;
  std::string place;
  Dim size;
  size_t order = 0;  // its instruction's position: the earliest fault is the one reported
  size_t slot = 0;
};

struct SizeCheck {
  Requirement requirement;
  std::string place;
  size_t order = 0;
};

struct DataSize {
  Dim symbol;
  Dim bound;
  std::string place;  // empty if it is of no interest after the run
  size_t slot = 0;
  size_t order = 0;
};

// Memory is reserved for `size` up to `symbol`, whose value the host learns. A greater size stops the later
// kernels, as a failed check does. The size of a branch is its condition.
struct Capacity {
  enum class Kind : uint8_t { kSize, kBranch, kSizeInLoop };

  Dim size;
  Dim symbol;
  Kind kind = Kind::kSize;
  size_t order = 0;
};

// Steps that run again and again. A round of them is one trip, or of a map as many as run side by side. Once
// the loop has ended, further rounds do nothing.
struct PlannedLoop {
  std::string place;
  size_t first_step = 0, end_step = 0;  // the step before starts the loop, and the last one ends each round
  size_t first_order = 0, last_order = 0;
  Dim rounds;               // unless it stops early
  Dim most_rounds;          // over host symbols
  bool is_counted = false;  // it makes just that many
  Dim trip;
  Dim begun;                 // the trips so far
  std::vector<Dim> results;  // the sizes that are final only once it has ended
  // A trip that fails leaves its words of the table as they are, and both of these 1.
  Dim is_open, has_failed;
  size_t wish_slot = 0;  // of its dgk::LoopWords
};

// An output that is an input with some rows changed or added, which nothing else reads. It is made in the
// output's buffer, and where the two are one, the host sets `is_in_place` and nothing is copied.
struct Update {
  size_t input, output;  // by position
  Dim fits;              // over host symbols: the elements that stay are at the same offsets in both
  Dim is_in_place;
};

struct StagePlan {
  std::vector<Buffer> buffers;
  std::vector<BufferId> inputs;
  std::vector<BufferId> outputs;
  std::optional<BufferId> report;  // pinned; the last step moves the table's other words there
  std::vector<Step> steps;
  std::vector<DataSize> sizes;
  std::vector<Capacity> capacities;
  std::vector<Update> updates;
  std::vector<PlannedLoop> loops;  // each before those within it
  std::vector<FaultSite> faults;
  std::vector<SizeCheck> host_checks;  // those that the host's sizes decide
  std::vector<SizeCheck> data_checks;
  // The table starts with the addresses of the inputs and outputs. The other words are 0 when a run starts.
  size_t table_words = 0;
  size_t address_words() const { return inputs.size() + outputs.size(); }
  BufferId memory_of(BufferId id) const {
    return buffers[id].kind == Buffer::Kind::kView ? buffers[id].whole : id;
  }
};

}  // namespace dg::gpu
