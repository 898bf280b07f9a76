#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/text.hpp"
#include "targets/gpu/plan/code.hpp"
#include "targets/gpu/plan/plan_builder.hpp"

namespace dg::gpu {

// The name of an element type in kernels.
std::string type_name(DType dtype);
// A literal of that type, exact to the bit.
std::string literal(DType dtype, double value);
std::string literal(const Tensor& tensor, int64_t offset);

// Writes one kernel's entry point. It unpacks the arguments, loads the sizes, and returns at once unless the
// conditions of the enclosing `if`s and the checks on those sizes hold; then come the lines given here.
// Addresses and places in the table are arguments, so kernels that do the same work have the same source.
class KernelWriter {
 public:
  // It waits for, and checks, the sizes that `instruction` uses, if there is one.
  KernelWriter(PlanBuilder& plan, StepInfo info, int threads, const Instruction* instruction = nullptr);

  PlanBuilder& plan() const { return plan_; }
  StepInfo& info() { return step_.info; }
  int threads() const { return threads_; }
  size_t argument_count() const { return arguments_.size(); }

  // As "kernels/rows.hpp".
  void include(const std::string& header) { includes_.insert(header); }
  // Says that it uses barriers, wave operations or shared memory, as any with "kernels/block.hpp" does.
  void cooperative() { cooperative_ = true; }
  // Says how many blocks a compute unit is to hold, which decides their registers. A lone block may hand
  // those from wave to wave.
  void set_resident_blocks(int blocks) { resident_blocks_ = blocks; }
  // Makes each block a cluster of so many, to which the resident blocks then refer.
  void set_cluster(int blocks) { cluster_ = blocks; }
  // Has bad indices reported when the thread ends. Loads then need not wait for the checks before them.
  void defer_faults() { defers_faults_ = true; }
  // Says that it starts only once the kernels before it have ended.
  void starts_late() { starts_late_ = true; }
  // Says that it calls let_later_kernels_start() itself.
  void signals_late() { signals_late_ = true; }
  // Has the grid fetch these weights into the cache while the kernel before it is still running.
  void prefetch(BufferId weights) { prefetched_.insert(weights); }

  // These give expressions that are valid anywhere in the kernel, also inside a lambda that captures by
  // value. A size is a literal, or a variable of type i32 or i64 as its interval needs.
  std::string size(const Dim& dim);
  std::string read(BufferId buffer);   // a Span<const T> of the true size
  std::string write(BufferId buffer);  // a Span<T>
  // A number that is passed as an argument, so that kernels which differ only in it have one source.
  std::string number(int64_t value);
  // An i64& for a symbol that this kernel defines. Buffers whose size depends on it span their capacity.
  std::string define(const Dim& symbol);
  // An i64* into the table.
  std::string table(size_t slot);
  // It waits for those that write the buffer, or stands for them, without touching it.
  void awaits(BufferId buffer) { awaited_.push_back(buffer); }
  void finishes(BufferId buffer) { finished_.push_back(buffer); }
  // What `checked_index` takes for the fault site at that slot.
  std::string fault_site(size_t slot);
  // A const void* to the map's encoded form.
  std::string tile_map(PlannedTileMap map);

  void run(const Code& expression) { line(expression, ';'); }
  void assign(const Code& place, const Term& value) { line(place, " = ", value, ';'); }
  template <class... Parts>
  void line(const Parts&... parts) {
    add_line(cat(parts...));
  }

  // Adds the kernel to the plan. The blocks are over host symbols; if they may exceed 2^31 - 1, or 65535 in
  // the second and third dimension, the kernel must stride by the grid. In a map the third is the layers'.
  void launch(const std::array<Dim, 3>& blocks, int shared_bytes = 0) &&;

 private:
  void add_line(const std::string& text);
  std::string span(BufferId buffer, bool writes);
  std::string argument(const Argument& argument);
  std::string slot_number(size_t slot);
  std::string word(size_t slot);
  std::string address(BufferId buffer, const std::string& element);
  std::string span_lines();
  std::string prefetch_lines();
  std::string tile_map_lines();

  PlanBuilder& plan_;
  Step step_;
  int threads_;
  SizeUses sizes_;
  std::set<std::string> includes_;
  std::vector<Argument> arguments_;
  std::set<size_t> unshared_arguments_;
  std::map<size_t, std::string> pending_faults_;
  std::vector<PlannedTileMap> tile_maps_;
  std::set<BufferId> prefetched_;
  std::vector<BufferId> awaited_, finished_;
  std::unordered_map<Dim, std::string> size_names_;
  std::map<std::pair<BufferId, bool>, std::string> span_names_;
  std::string size_lines_;
  std::string body_;
  int depth_ = 1;
  bool cooperative_ = false;
  int resident_blocks_ = 0;
  int cluster_ = 1;
  bool defers_faults_ = false;
  bool starts_late_ = false;
  bool signals_late_ = false;
  bool has_layer_table_ = false;
};

}  // namespace dg::gpu
