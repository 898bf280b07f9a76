#include "targets/gpu/codegen/code_scope.hpp"

#include <algorithm>

#include "ir/layout.hpp"
#include "targets/gpu/plan/size_text.hpp"

namespace dg::gpu {
namespace {

// `value` as the type that `dim` has in kernels.
std::string typed_as(const Dim& dim, const std::string& value) {
  return cat(index_type(dim) == "i32" ? "narrowed(" : "i64(", value, ')');
}

}  // namespace

Index index_at(const Shape& shape, Shape coordinates) {
  Dim offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) offset = offset * shape[axis] + coordinates[axis];
  return {std::move(coordinates), offset};
}

Index next_in_row(Index index, int64_t distance) {
  index.offset = index.offset + distance;
  index.coordinates.back() = index.coordinates.back() + distance;
  return index;
}

void CodeScope::open(const std::string& head) {
  kernel_.line(head, head.empty() ? "{" : " {");
  blocks_.emplace_back();
}

void CodeScope::close(const std::string& tail) {
  kernel_.line(tail);
  blocks_.pop_back();
}

void CodeScope::when(const Code& condition, const std::function<void()>& body) {
  open(condition.empty() ? "" : call("if ", {condition}));
  body();
  close();
}

Code CodeScope::lambda(std::string_view name, const Terms& parameter_types, const Term& result_type,
                       const std::function<Code(const Names&)>& body) {
  Names names;
  Terms parameters;
  for (const Term& type : parameter_types)
    parameters.emplace_back(cat(type, ' ', names.emplace_back(fresh_name("p"))));
  Code own = fresh_name(name);
  open(cat("const auto ", own, " = ", call("[=]", parameters), " -> ", result_type));
  if (const Code result = body(names); !result.empty()) kernel_.line("return ", result, ';');
  close("};");
  return own;
}

Code CodeScope::procedure(std::string_view name, const Terms& parameter_types,
                          const std::function<void(const Names&)>& body) {
  return lambda(name, parameter_types, "void", [&](const Names& names) {
    body(names);
    return Code();
  });
}

std::string CodeScope::let(const Term& type, const std::string& value) {
  std::string name = fresh_name("v");
  kernel_.line("const ", type, ' ', name, " = ", value, ';');
  return name;
}

Code CodeScope::variable(const Term& type, const Extents& extents) {
  Code name = fresh_name("v");
  Code declared = name;
  for (const int64_t extent : extents) declared = subscript(declared, extent);
  kernel_.line(type, ' ', declared, " = {};");
  return name;
}

Dim CodeScope::new_index(const Dim& count) {
  if (count.interval().max <= 1) return 0;
  return *variables_.insert(Dim::symbol(fresh_name("at"), {0, count.interval().max - 1}, count - 1)).first;
}

Dim CodeScope::index(const std::string& value, const Dim& count) {
  Dim symbol = new_index(count);
  if (symbol.is_symbol())
    kernel_.line("const ", index_type(symbol), ' ', symbol, " = ", typed_as(symbol, value), ';');
  return symbol;
}

Dim CodeScope::open_loop(const Dim& count) {
  const std::string end = text(count);
  const std::string counter = fresh_name("n");
  if (count.is_constant() && count.constant() <= 8) kernel_.line("DG_UNROLL");
  open(cat("for (", index_type(count), ' ', counter, " = 0; ", counter, " < ", end, "; ++", counter, ')'));
  return index(counter, count);
}

Lanes CodeScope::open_grid_loop(const Shape& shape, int64_t width) {
  const Dim count = floor_div(element_count(shape), width);
  const std::string type = index_type(count);
  open(cat("for (", type, " item = ", type, "(block_id()) * ", kernel_.threads(), " + thread_id(); item < ",
           text(count), "; item += ", type, "(block_count()) * ", kernel_.threads(), ')'));
  return lanes_at(shape, index("item", count) * width, width);
}

Lanes CodeScope::lanes_at(const Shape& shape, const Dim& offset, int64_t width) {
  Lanes lanes = {index_of(shape, offset)};
  const bool in_one_row =
      !shape.empty() && floor_mod(shape.back(), width) == 0 && floor_mod(offset, width) == 0;
  for (int64_t lane = 1; lane < width; ++lane)
    lanes.push_back(in_one_row ? next_in_row(lanes[0], lane) : index_of(shape, offset + lane));
  return lanes;
}

std::string CodeScope::text(const Dim& dim) {
  if (std::ranges::none_of(dim.symbols(), [&](const Dim& symbol) { return is_local(symbol); }))
    return kernel_.size(dim);
  if (const auto found = definitions_.find(dim); found != definitions_.end()) return text(found->second);
  if (dim.is_symbol()) return dim.name();
  for (const Block& block : blocks_) {
    if (const auto found = block.dims.find(dim); found != block.dims.end()) return found->second;
  }
  const std::string value = operation_text(dim, [&](const Dim& operand) {
    const auto found = definitions_.find(operand);
    const bool differs = found != definitions_.end() && index_type(found->second) != index_type(operand);
    return differs ? typed_as(operand, text(operand)) : text(operand);
  });
  return blocks_.back().dims[dim] = let(index_type(dim), typed_as(dim, value));
}

Index CodeScope::index_of(const Shape& shape, const Dim& offset) {
  Index index{Shape(shape.size()), offset};
  // The element exists, so no size is 0 and each coordinate lies below its size. Intervals cannot show that
  // of run-time sizes; a variable with that bound can.
  const auto bounded = [&](const Dim& coordinate, const Dim& size) {
    if (size == 1) return Dim(0);
    if (coordinate.interval().min >= 0 && provably(less(coordinate, size))) return coordinate;
    for (const auto& [symbol, definition] : definitions_) {
      if (definition == coordinate && symbol.bound() == size - 1) return symbol;
    }
    Dim symbol = new_index(size);
    if (symbol.is_symbol()) definitions_[symbol] = coordinate;
    return symbol;
  };
  Dim rest = offset;
  size_t first = 0;
  while (first + 1 < shape.size() && shape[first] == 1) ++first;
  for (size_t axis = shape.size(); axis-- > first;) {
    index.coordinates[axis] = bounded(axis == first ? rest : floor_mod(rest, shape[axis]), shape[axis]);
    rest = floor_div(rest, shape[axis]);
  }
  return index;
}

std::optional<std::string> CodeScope::recall(const Value& value, const Dim& offset) const {
  for (const Block& block : blocks_) {
    const auto elements = block.elements.find(value);
    if (elements == block.elements.end()) continue;
    if (const auto found = elements->second.find(offset); found != elements->second.end())
      return found->second;
  }
  return std::nullopt;
}

void CodeScope::remember(const Value& value, const Dim& offset, const std::string& name) {
  blocks_.back().elements[value][offset] = name;
}

void CodeScope::remember(const Value& value, const Lanes& lanes, const Names& names) {
  for (size_t lane = 0; lane < lanes.size(); ++lane) remember(value, lanes[lane].offset, names[lane]);
}

int64_t loop_width(const TensorType& type) {
  // With fewer elements, more threads hide latency better than wider loads do.
  constexpr int64_t kFewestForVectors = 1 << 15;
  if (type.count().interval().max < kFewestForVectors) return 1;
  return vector_width(type.count(), std::min<int64_t>(16 / static_cast<int64_t>(size_of(type.dtype)), 8));
}

Dim loop_blocks(const PlanBuilder& plan, const Dim& count, int64_t width) {
  // Blocks beyond the true size end at once, but are not free.
  return min(ceil_div(plan.bound(count), width * kLoopThreads),
             plan.block_limit(plan.host_known(count) ? 8192 : 2048));
}

}  // namespace dg::gpu
