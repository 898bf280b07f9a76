#include "targets/gpu/plan/kernel_writer.hpp"

#include <absl/strings/ascii.h>
#include <algorithm>
#include <bit>
#include <cmath>
#include <utility>

#include "base/error.hpp"
#include "ir/edit.hpp"
#include "targets/gpu/plan/size_text.hpp"

namespace dg::gpu {
namespace {

// Older CUDA and HIP allow 4 KiB.
constexpr size_t kMostWords = 512;

}  // namespace

std::string type_name(DType dtype) { return std::string(name_of(dtype)); }

std::string literal(DType dtype, double value) { return literal(Tensor::from_floats(dtype, {}, {value}), 0); }

std::string literal(const Tensor& tensor, int64_t offset) {
  const DType dtype = tensor.dtype();
  if (!is_float(dtype)) return cat(dtype, '(', integer_literal(tensor.int_at(offset)), ')');
  if (is_half(dtype)) return cat(dtype, '{', tensor.data<uint16_t>()[offset], '}');
  const double value = tensor.float_at(offset);
  if (dtype == DType::kF8) return call("to_f8", {literal(DType::kF32, value)});
  if (std::isfinite(value)) return cat(std::hexfloat, value, dtype == DType::kF32 ? "F" : "");
  return dtype == DType::kF32 ? cat("bit_cast<f32>(", tensor.data<uint32_t>()[offset], "U)")
                              : cat("bit_cast<f64>(", tensor.data<uint64_t>()[offset], "ULL)");
}

KernelWriter::KernelWriter(PlanBuilder& plan, StepInfo info, int threads, const Instruction* instruction)
    : plan_(plan), step_{std::move(info)}, threads_(threads), includes_{"kernels/sizes.hpp"} {
  if (instruction != nullptr) sizes_.reads = to_dim_set(used_symbols(*instruction));
}

std::string KernelWriter::argument(const Argument& argument) {
  size_t position = 0;
  while (position < arguments_.size() &&
         (arguments_[position] != argument || unshared_arguments_.contains(position)))
    ++position;
  if (position == arguments_.size()) arguments_.push_back(argument);
  return cat("words[", position + 1, "]");
}

// It has a word of its own even if another is equal, which would change the source.
std::string KernelWriter::number(int64_t value) {
  unshared_arguments_.insert(arguments_.size());
  arguments_.emplace_back(Dim(value));
  return cat("words[", arguments_.size(), "]");
}

// A kernel with very many has no like anyway, and needs the room.
std::string KernelWriter::slot_number(size_t slot) {
  return arguments_.size() < kMostWords / 4 ? argument(Dim(static_cast<int64_t>(slot))) : cat(slot);
}

std::string KernelWriter::table(size_t slot) {
  const std::optional<PlanBuilder::Layers>& layers = plan_.layers();
  if (!layers || slot < layers->first_slot) return cat("(table + ", slot_number(slot), ")");
  if (!std::exchange(has_layer_table_, true)) {
    const std::string offset = size(layers->number * layers->tables.step);
    size_lines_ += cat("  i64* const layer_table = global_pointer<i64>(", argument(layers->tables.whole),
                       ") + ", offset, ";\n");
  }
  return cat("(layer_table + ", slot_number(slot - layers->first_slot), ")");
}

std::string KernelWriter::word(size_t slot) {
  return plan_.layers() ? '*' + table(slot) : subscript("table", slot_number(slot));
}

std::string KernelWriter::fault_site(size_t slot) {
  if (!defers_faults_) return table(slot);
  const auto [entry, added] = pending_faults_.try_emplace(slot, cat("fault", pending_faults_.size()));
  const std::string& name = entry->second;
  if (added) {
    const std::string site = table(slot);
    size_lines_ += cat("  PendingFault own_", name, aggregate("", {site}), ";\n");
    size_lines_ += cat("  PendingFault* const ", name, " = &own_", name, ";\n");
  }
  return name;
}

std::string KernelWriter::tile_map(PlannedTileMap map) {
  read(map.buffer);
  tile_maps_.push_back(std::move(map));
  return cat("map", tile_maps_.size() - 1);
}

std::string KernelWriter::size(const Dim& dim) {
  if (dim.is_constant()) return integer_literal(dim.constant());
  if (const auto found = size_names_.find(dim); found != size_names_.end()) return found->second;
  const std::optional<PlanBuilder::Layers>& layers = plan_.layers();
  std::string value;
  if (plan_.host_known(dim)) {
    value = argument(dim);
  } else if (layers && (dim == layers->number || dim == layers->trip)) {
    value = dim == layers->trip ? cat(size(layers->first_trip), " + block_id(2)") : "block_id(2)";
  } else if (dim.is_symbol()) {
    sizes_.reads.insert(dim);
    value = word(plan_.size_slot(dim));
    // A skipped kernel leaves 0, but the sizes that follow rely on the interval: they may divide by it.
    const Interval range = dim.interval();
    if (range.min > 0) value = cat("greatest<i64>(", value, ", ", integer_literal(range.min), ')');
    if (range.max < 0) value = cat("least<i64>(", value, ", ", integer_literal(range.max), ')');
  } else {
    value = operation_text(dim, [&](const Dim& operand) { return size(operand); });
  }
  const std::string name = cat('s', size_names_.size());
  size_lines_ += cat("  const ", index_type(dim), ' ', name, " = ", value, ";\n");
  return size_names_[dim] = name;
}

std::string KernelWriter::span(BufferId buffer, bool writes) {
  const auto [entry, added] = span_names_.try_emplace({buffer, writes});
  if (added) {
    std::vector<BufferId>& list = writes ? step_.writes : step_.reads;
    entry->second = cat(writes ? "out" : "in", list.size());
    list.push_back(buffer);
    if (plan_.buffer(buffer).has_fixed_address()) argument(buffer);
  }
  return entry->second;
}

std::string KernelWriter::read(BufferId buffer) { return span(buffer, false); }

std::string KernelWriter::write(BufferId buffer) { return span(buffer, true); }

std::string KernelWriter::define(const Dim& symbol) {
  sizes_.writes.insert(symbol);
  return word(plan_.size_slot(symbol));
}

void KernelWriter::add_line(const std::string& text) {
  if (text.starts_with('}')) --depth_;
  body_ += std::string(2 * depth_, ' ') + text + '\n';
  if (text.ends_with('{')) ++depth_;
}

std::string KernelWriter::address(BufferId id, const std::string& element) {
  const Buffer& buffer = plan_.buffer(id);
  const bool is_view = buffer.kind == Buffer::Kind::kView;
  const Code start = call("global_pointer", {element},
                          {buffer.is_port() ? word(buffer.slot) : argument(is_view ? buffer.whole : id)});
  return is_view ? cat(start, " + ", size(buffer.offset)) : start;
}

std::string KernelWriter::span_lines() {
  const auto defined_here = [&](const Dim& symbol) { return sizes_.writes.contains(symbol); };
  std::string lines;
  for (const bool writes : {false, true}) {
    for (const BufferId id : writes ? step_.writes : step_.reads) {
      const Buffer& buffer = plan_.buffer(id);
      // A branch's result may have sizes that the other branch has yet to define.
      const Dim count = buffer.type.count();
      const bool is_final = std::ranges::none_of(count.symbols(), defined_here) && plan_.has_written(count);
      const std::string element = cat(writes ? "" : "const ", buffer.type.dtype);
      const std::string length = size(is_final ? count : buffer.capacity);
      lines += cat("  const Span<", element, "> ", span_names_.at({id, writes}), " = ",
                   aggregate("", {address(id, element), length}), ";\n");
    }
  }
  return lines;
}

// Weights come from memory that no run has touched lately, and wait for nothing.
std::string KernelWriter::prefetch_lines() {
  constexpr size_t kAlwaysBytes = 16 << 10, kMostBytes = 12 << 20;
  std::string lines;
  for (const BufferId id : std::span(step_.reads).first(step_.reads.size() - awaited_.size())) {
    const size_t bytes = plan_.buffer(id).weights.bytes();
    if (bytes == 0 || (bytes > kAlwaysBytes && !prefetched_.contains(id)) ||
        arguments_.size() >= kMostWords / 2)
      continue;
    lines += cat("  ",
                 call("prefetch", {threads_},
                      {argument(id), argument(Dim(static_cast<int64_t>(std::min(bytes, kMostBytes))))}),
                 ";\n");
  }
  return lines;
}

// The maps start at a multiple of 64 bytes.
std::string KernelWriter::tile_map_lines() {
  constexpr size_t kAlignedWords = 8;
  std::string lines;
  while (!tile_maps_.empty() && (1 + arguments_.size()) % kAlignedWords != 0) arguments_.emplace_back(Dim(0));
  for (size_t i = 0; i < tile_maps_.size(); ++i) {
    lines += cat("  const void* const map", i, " = &words.values[",
                 1 + arguments_.size() + (i * TileMap::Words().size()), "];\n");
  }
  return lines;
}

void KernelWriter::launch(const std::array<Dim, 3>& blocks, int shared_bytes) && {
  const std::string spans = span_lines();
  std::vector<BufferId> touched = step_.reads;
  touched.insert(touched.end(), step_.writes.begin(), step_.writes.end());
  step_.reads.insert(step_.reads.end(), awaited_.begin(), awaited_.end());
  for (const Dim& symbol : plan_.condition.symbols()) sizes_.reads.insert(symbol);
  std::vector<std::string> guards;
  for (const Dim& guard : plan_.guards(step_.reads, sizes_.reads)) guards.push_back(size(guard));

  const std::string first_lines = plan_.starts_early
                                      ? cat(prefetch_lines(), "  await_earlier_kernels();\n",
                                            signals_late_ ? "" : "  let_later_kernels_start();\n")
                                      : "";
  step_.writes.insert(step_.writes.end(), finished_.begin(), finished_.end());
  const std::string maps = tile_map_lines();

  if (arguments_.size() >= kMostWords) {
    throw ModelError()
        << "one kernel would take " << arguments_.size()
        << " tensors and sizes, which is too many; DYNAGRAPH_DISABLE_POINTWISE_FUSION=1 avoids that";
  }

  // The name is ours, never the model's.
  KernelSource source{.name = step_.info.name + "_kernel"};
  std::ranges::replace_if(
      source.name, [](unsigned char letter) { return !absl::ascii_isalnum(letter); }, '_');
  if (cluster_ > 1) source.text = cat("#define DG_CLUSTER ", cluster_, '\n');
  for (const std::string& header : includes_) source.text += cat("#include \"", header, "\"\n");
  const bool is_flat = !cooperative_ && !includes_.contains("kernels/block.hpp");
  const char* entry = is_flat ? "DG_FLAT_KERNEL" : resident_blocks_ > 0 ? "DG_RESIDENT_KERNEL" : "DG_KERNEL";
  const size_t words = 1 + arguments_.size() + (tile_maps_.size() * TileMap::Words().size());
  Terms head = {source.name, threads_, words};
  if (resident_blocks_ > 0) head.emplace_back(resident_blocks_);
  source.text += cat("using namespace dgk;\n\n", call(entry, head), " {\n", first_lines,
                     "  i64* const table = global_pointer<i64>(words[0]);\n", size_lines_,
                     guards.empty() ? "" : cat("  if (!(", join(guards, " && "), ")) return;\n"), spans, maps,
                     body_, "}\n");
  step_.work = KernelWork{std::move(source),
                          {blocks[0], blocks[1], plan_.layers() ? plan_.layers()->count : blocks[2]},
                          threads_,
                          shared_bytes,
                          std::move(arguments_),
                          std::move(tile_maps_),
                          plan_.starts_early && !starts_late_,
                          std::move(touched),
                          cluster_};
  plan_.add_step(std::move(step_), sizes_);
}

}  // namespace dg::gpu
