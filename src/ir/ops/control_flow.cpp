#include "ir/ops/control_flow.hpp"

#include <algorithm>

#include "base/error.hpp"
#include "base/stop.hpp"
#include "base/switches.hpp"
#include "ir/edit.hpp"
#include "ir/faults.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/sources.hpp"

namespace dg {
namespace {

constexpr int64_t kDefaultMostIterations = 1'000'000;

void bind_to_zero(const std::vector<Dim>& symbols, SizeValues& sizes) {
  for (const Dim& symbol : symbols)
    sizes.bind(symbol, std::clamp<int64_t>(0, symbol.interval().min, symbol.interval().max));
}

// The loop's symbols are whole sizes of its results.
void define_sizes(const Instruction& loop, size_t result, const Extents& extents, SizeValues& sizes) {
  const Shape& shape = loop.types[result].shape;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    if (std::ranges::count(loop.symbols, shape[axis]) > 0) sizes.bind(shape[axis], extents[axis]);
  }
}

Tensor stack_items(const Instruction& loop, size_t result, const std::vector<Tensor>& items,
                   SizeValues& sizes, const LoopDriver& driver) {
  Extents extents = {std::ssize(items)};
  if (!items.empty()) extents.insert(extents.end(), items[0].extents().begin(), items[0].extents().end());
  define_sizes(loop, result, extents, sizes);
  return driver.stack(loop.types[result].dtype, sizes.evaluate(loop.types[result].shape), items);
}

// These are the last of the loop's symbols.
void define_stacked_sizes(const Instruction& loop, std::span<const Tensor> stacked, SizeValues& sizes) {
  if (stacked.empty()) return;
  Extents found = {stacked[0].extent(0)};
  for (const Tensor& items : stacked)
    found.insert(found.end(), items.extents().begin() + 1, items.extents().end());
  const size_t first = loop.symbols.size() - found.size();
  for (size_t i = 0; i < found.size(); ++i) sizes.bind(loop.symbols[first + i], found[i]);
}

void enforce(const Instruction& loop, const Requirement& requirement) {
  if (requirement.condition == 0) throw RunError() << loop.place() << ": " << describe(requirement);
}

}  // namespace

int64_t most_iterations() {
  return std::clamp<int64_t>(switch_number("MAX_LOOP_ITERATIONS", kDefaultMostIterations), 1,
                             op::kLargestSize - 1);
}

Requirement within_most_iterations(const Dim& number) {
  return {less(number, most_iterations()),
          "it has not ended after {} iterations; DYNAGRAPH_MAX_LOOP_ITERATIONS raises that limit",
          {number}};
}

Requirement keeps_shape(const Shape& first, const Shape& later) {
  Dim is_same = 1;
  for (size_t axis = 0; axis < first.size(); ++axis) is_same = both(is_same, equal(first[axis], later[axis]));
  const std::string blanks = join(std::vector<std::string>(first.size(), "{}"));
  return {is_same, cat("a scan output changes its shape from [", blanks, "] to [", blanks, ']'),
          joined(first, later)};
}

size_t choose_branch(const Instruction& instruction, SizeValues& sizes) {
  bind_to_zero(defined_symbols(instruction), sizes);
  return sizes.evaluate(instruction.as<op::If>()->condition) != 0 ? 0 : 1;
}

std::vector<Tensor> drive_loop(const Instruction& instruction, std::span<const Tensor> inputs,
                               SizeValues& sizes, const LoopDriver& driver) {
  const op::Loop& loop = *instruction.as<op::Loop>();
  const int64_t trips = sizes.evaluate(loop.trips);
  const int64_t most = most_iterations();
  std::vector<Tensor> arguments = {Tensor()};
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  std::vector<std::vector<Tensor>> items(instruction.types.size() - loop.carried);
  const auto iterate = [&](int64_t trip) {
    if (trip == most) enforce(instruction, within_most_iterations(trip));
    arguments[0] = Tensor::from_ints(DType::kI64, {}, {trip});
    LoopDriver::Iteration iteration = driver.iterate(arguments);
    std::move(iteration.results.begin(), iteration.results.begin() + loop.carried, arguments.begin() + 1);
    for (size_t i = 0; i < items.size(); ++i) {
      const Extents& extents =
          items[i].emplace_back(std::move(iteration.results[loop.carried + i])).extents();
      if (extents != items[i][0].extents())
        enforce(instruction, keeps_shape(shape_of(items[i][0].extents()), shape_of(extents)));
    }
    return iteration.goes_on;
  };
  for (int64_t trip = 0; trip < trips; ++trip) {
    check_stop();
    try {
      if (!iterate(trip)) break;
    } catch (RunError& error) {
      error.append(in_iteration(instruction.place(), trip));
      throw;
    }
  }

  bind_to_zero(instruction.symbols, sizes);
  std::vector<Tensor> results(arguments.begin() + 1, arguments.begin() + 1 + loop.carried);
  for (size_t i = 0; i < results.size(); ++i) define_sizes(instruction, i, results[i].extents(), sizes);
  for (const std::vector<Tensor>& list : items)
    results.push_back(stack_items(instruction, results.size(), list, sizes, driver));
  define_stacked_sizes(instruction, std::span(results).subspan(loop.carried), sizes);
  return results;
}

Tensor stack_on_host(DType dtype, const Extents& extents, std::span<const Tensor> items) {
  Tensor stacked(dtype, extents);
  std::byte* next = stacked.data();
  for (const Tensor& item : items) next = std::copy_n(item.data(), item.bytes(), next);
  return stacked;
}

}  // namespace dg
