#include <algorithm>

#include "ir/ops/attention.hpp"
#include "ir/ops/contraction.hpp"
#include "ir/ops/control.hpp"
#include "ir/ops/dequantize.hpp"
#include "ir/ops/fusion.hpp"
#include "ir/ops/indexing.hpp"
#include "ir/ops/movement.hpp"
#include "ir/ops/pointwise.hpp"
#include "ir/ops/pooling.hpp"
#include "ir/ops/reduction.hpp"
#include "ir/ops/selection.hpp"
#include "ir/ops/sources.hpp"

// Every primitive. A new one is added to this list, and to nothing else in the IR.
// clang-format off
#define DG_FOR_EACH_OPERATOR(X)                                  \
  X(Parameter) X(Constant) X(Sizes) X(Iota) X(ReadSize) X(Check) \
  X(Pointwise) X(Convert) X(Bitcast) X(Dequantize)               \
  X(Reshape) X(Transpose) X(Broadcast) X(Slice) X(Concat)        \
  X(Gather) X(Ravel) X(Unravel) X(Locate) X(Search) X(Scatter)   \
  X(Reduce) X(Cumulate)                                          \
  X(NonZero) X(TopK) X(SelectTopK) X(Nms)                        \
  X(Pool) X(RoiAlign)                                            \
  X(Conv) X(MatMul) X(GroupedMatMul) X(Attention)                \
  X(If) X(Loop) X(Fusion)
// clang-format on

namespace dg {

template <Operator T>
const OpKind& kind_of() {
  static constexpr OpKind kKind = {
      T::kName,
      T::kForm,
      [](const void* op) {
        return std::shared_ptr<void>(
            op != nullptr ? new T(*static_cast<const T*>(op)) : new T(),
            +[](void* owned) { delete static_cast<T*>(owned); });
      },
      [](void* op) { return static_cast<T*>(op)->fields(); },
      [](const void* op, InferContext& context) { return static_cast<const T*>(op)->infer(context); },
      [](const void* op, const Instruction& instruction) {
        return static_cast<const T*>(op)->traits(instruction);
      },
      [](const void* op, EvalContext& context) { static_cast<const T*>(op)->evaluate(context); }};
  return kKind;
}

#define DG_INSTANTIATE(T) template const OpKind& kind_of<op::T>();
DG_FOR_EACH_OPERATOR(DG_INSTANTIATE)

namespace {

#define DG_KIND(T) &kind_of<op::T>(),
std::vector<const OpKind*> all_kinds() { return {DG_FOR_EACH_OPERATOR(DG_KIND)}; }

}  // namespace

std::optional<Op> Op::named(std::string_view name) {
  if (const auto fn = std::ranges::find(fn_names(), name); fn != fn_names().end()) {
    return op::Pointwise{static_cast<Fn>(fn - fn_names().begin())};
  }
  for (const OpKind* kind : all_kinds()) {
    if (kind->name == name) return Op(*kind, nullptr);
  }
  return std::nullopt;
}

std::vector<std::string> Op::all_names() {
  std::vector<std::string> names(fn_names().begin(), fn_names().end());
  for (const OpKind* kind : all_kinds()) {
    if (kind->name != op::Pointwise::kName) names.emplace_back(kind->name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace dg
