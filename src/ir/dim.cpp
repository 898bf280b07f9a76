#include "ir/dim.hpp"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <unordered_map>

#include "base/error.hpp"
#include "base/hash.hpp"
#include "ir/dim_node.hpp"

namespace dg {
namespace {

// Holds no ownership: a node takes itself out when its last Dim dies.
struct InternTable {
  std::mutex mutex;
  std::unordered_multimap<size_t, const DimNode*> nodes;
};

InternTable& intern_table() {
  static auto* const table = new InternTable;  // never destroyed, since static Dims may outlive it
  return *table;
}

void forget(const DimNode* node) {
  {
    const std::scoped_lock lock(intern_table().mutex);
    auto entry = intern_table().nodes.equal_range(node->hash).first;
    while (entry->second != node) ++entry;
    intern_table().nodes.erase(entry);
  }
  delete node;
}

bool same_form(const DimNode& a, const DimNode& b) {
  return a.kind == b.kind && a.offset == b.offset && a.operands == b.operands &&
         a.coefficients == b.coefficients;
}

std::vector<Dim> symbols_among(const std::vector<Dim>& operands) {
  std::vector<Dim> all;
  for (const Dim& operand : operands) {
    const std::vector<Dim> own = operand.symbols();
    all.insert(all.end(), own.begin(), own.end());
  }
  std::sort(all.begin(), all.end(), DimOrder());
  all.erase(std::unique(all.begin(), all.end()), all.end());
  return all;
}

}  // namespace

Dim DimNode::make(Dim::Kind kind, std::vector<Dim> operands, std::vector<int64_t> coefficients,
                  int64_t offset) {
  DimNode node;
  node.kind = kind;
  node.operands = std::move(operands);
  node.coefficients = std::move(coefficients);
  node.offset = offset;
  node.interval = interval_of(node);
  if (node.interval.min == node.interval.max) return node.interval.min;

  node.hash = hash_combine(static_cast<uint64_t>(kind), offset);
  for (const Dim& operand : node.operands) node.hash = hash_combine(node.hash, operand.hash());
  for (const int64_t coefficient : node.coefficients) node.hash = hash_combine(node.hash, coefficient);

  Dim result;
  const std::scoped_lock lock(intern_table().mutex);
  const auto [first, last] = intern_table().nodes.equal_range(node.hash);
  for (auto entry = first; entry != last && !result.node_; ++entry) {
    if (same_form(*entry->second, node)) result.node_ = entry->second->weak_from_this().lock();
  }
  if (!result.node_) {
    node.symbols = symbols_among(node.operands);
    for (const Dim& operand : node.operands) {
      node.depth = std::max(node.depth, operand.depth() + 1);
      node.depth_with_bounds = std::max(node.depth_with_bounds, operand.depth_with_bounds() + 1);
    }
    result.node_ = std::shared_ptr<DimNode>(new DimNode(std::move(node)), forget);
    intern_table().nodes.emplace(result.node_->hash, result.node_.get());
  }
  return result;
}

Dim Dim::symbol(std::string name, Interval range, const std::optional<Dim>& bound,
                std::optional<int64_t> typical) {
  constexpr int64_t kTypicalOpenSize = 512;
  static std::atomic<uint64_t> next_serial = 0;
  auto node = std::make_shared<DimNode>();
  node->name = std::move(name);
  node->bound = bound.value_or(range.max);
  node->interval = {range.min, std::max(range.min, std::min(range.max, node->bound.interval().max))};
  const int64_t at_bound = dg::typical(node->bound);
  node->typical = std::clamp(typical.value_or(at_bound < INT32_MAX ? at_bound : kTypicalOpenSize),
                             node->interval.min, node->interval.max);
  node->depth_with_bounds = node->bound.depth_with_bounds() + 1;
  node->serial = next_serial++;
  node->hash = hash_combine(0x5bd1e995, node->serial);
  Dim result;
  result.node_ = std::move(node);
  return result;
}

Dim::Kind Dim::kind() const { return node_ ? node_->kind : Kind::kConstant; }

int64_t Dim::constant() const {
  if (node_) throw InternalError() << "the size " << *this << " is not a constant";
  return value_;
}

Interval Dim::interval() const { return node_ ? node_->interval : Interval{value_, value_}; }

std::span<const Dim> Dim::operands() const { return node_ ? node_->operands : std::span<const Dim>(); }

std::span<const int64_t> Dim::coefficients() const {
  return node_ ? node_->coefficients : std::span<const int64_t>();
}

int64_t Dim::offset() const { return node_ ? node_->offset : value_; }

int Dim::depth() const { return node_ ? node_->depth : 0; }

int Dim::depth_with_bounds() const { return node_ ? node_->depth_with_bounds : 0; }

const std::string& Dim::name() const { return node_->name; }

const Dim& Dim::bound() const { return node_->bound; }

std::vector<Dim> Dim::symbols() const {
  if (is_symbol()) return {*this};
  return node_ ? node_->symbols : std::vector<Dim>();
}

size_t Dim::hash() const { return node_ ? node_->hash : static_cast<size_t>(value_); }

bool DimOrder::operator()(const Dim& a, const Dim& b) const {
  if (a == b) return false;
  if (a.kind() != b.kind()) return a.kind() < b.kind();
  if (a.is_constant()) return a.constant() < b.constant();
  const DimNode& x = DimNode::of(a);
  const DimNode& y = DimNode::of(b);
  if (a.is_symbol()) return x.serial < y.serial;
  // Links of a long chain would otherwise be compared all the way down.
  constexpr int kDeep = 32;
  if (x.depth != y.depth && std::max(x.depth, y.depth) > kDeep) return x.depth < y.depth;
  const auto [from_x, from_y] = std::ranges::mismatch(x.operands, y.operands);
  if (from_x != x.operands.end() && from_y != y.operands.end()) return (*this)(*from_x, *from_y);
  if (x.operands.size() != y.operands.size()) return x.operands.size() < y.operands.size();
  return std::tie(x.coefficients, x.offset) < std::tie(y.coefficients, y.offset);
}

}  // namespace dg
