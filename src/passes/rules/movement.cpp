// Chains of reshape, transpose, broadcast, slice and concat that do less than they seem to.

#include "ir/ops/movement.hpp"

#include <algorithm>

#include "passes/rules/queries.hpp"
#include "passes/rules/rules.hpp"

namespace dg::rules {
namespace {

Rewrite same_shape(Rewriter& /*rw*/, const Match& m) {
  if (m.input(0).shape() != m.result().shape()) return decline();
  return m.input(0);
}

// The second of two reshapes, or of two broadcasts, can do the work of both.
Rewrite skip_first(Rewriter& rw, const Match& m) { return rw.add(m.root.op, {m.input(0).input(0)}); }

Rewrite reshape_once(Rewriter& rw, const Match& m) {
  const Value source = before_reshapes(m.input(0));
  if (source == m.input(0)) return decline();
  return rw.reshape(source, m.result().shape());
}

// In ONNX's Reshape a size of 0 means "copy", so computed sizes arrive as select(zero(z), ...). Between two
// reshapes that choice cannot matter if the tensor is empty whenever z is 0.
Rule plain_sizes_between_reshapes() {
  const Capture x, viewed;
  return {"reshapes", of<op::Reshape>({of<op::Transpose>({viewed.is(of<op::Reshape>({x}))})}),
          [=](Rewriter& rw, const Match& m) -> Rewrite {
            Shape plain = m[viewed].shape();
            for (Dim& size : plain) {
              if (size.kind() != Dim::Kind::kSelect) continue;
              const Dim& test = size.operands()[0];
              if (test.kind() == Dim::Kind::kZero && floor_mod(m[x].count(), test.operands()[0]) == 0)
                size = Dim(size.operands()[2]);
            }
            if (plain == m[viewed].shape() || element_count(plain) != m[x].count()) return decline();
            return rw.add(m.root.op, {rw.add(m.input(0).instruction->op, {rw.reshape(m[x], plain)})});
          }};
}

Rewrite transpose_once(Rewriter& rw, const Match& m) {
  const Extents& permutation = m.root.as<op::Transpose>()->permutation;
  if (std::ranges::is_sorted(permutation)) return m.input(0);
  const auto* first = m.input(0).as<op::Transpose>();
  if (first == nullptr) return decline();
  return rw.transpose(m.input(0).input(0), permuted(first->permutation, permutation));
}

Rewrite view_of_one_value(Rewriter& rw, const Match& m) {
  const Value element = m.input(0).input(0);
  if (element.count() != 1) return decline();
  return rw.broadcast(rw.reshape(element, Shape(m.result().rank(), 1)), m.result().shape());
}

Rewrite whole_slice(Rewriter& /*rw*/, const Match& m) {
  const auto& slice = *m.root.as<op::Slice>();
  if (slice.start != 0 || slice.step != 1 || slice.count != m.input(0).dim(slice.axis)) return decline();
  return m.input(0);
}

Rewrite slice_once(Rewriter& rw, const Match& m) {
  const auto& outer = *m.root.as<op::Slice>();
  const auto& inner = *m.input(0).as<op::Slice>();
  // Only a slice of one element can have a step so large that the product might overflow.
  const auto is_modest = [](int64_t step) { return step > -(1 << 15) && step < (1 << 15); };
  if (outer.axis != inner.axis || !is_modest(outer.step) || !is_modest(inner.step)) return decline();
  // Along a chain of crops, each would add a term to the start.
  constexpr size_t kMostTerms = 4;
  if (inner.start.coefficients().size() >= kMostTerms && !outer.start.is_constant())
    return decline("the start would be a long sum");
  return rw.slice(m.input(0).input(0), outer.axis, inner.start + outer.start * inner.step, outer.count,
                  outer.step * inner.step);
}

Rewrite slice_of_broadcast(Rewriter& rw, const Match& m) {
  const Value source = m.input(0).input(0);
  if (source.dim(m.root.as<op::Slice>()->axis) != 1) return decline();
  return rw.broadcast(source, m.result().shape());
}

// Parts that lie wholly before or after the slice are left out.
Rewrite slice_of_concat(Rewriter& rw, const Match& m) {
  const auto& slice = *m.root.as<op::Slice>();
  const Instruction& concat = *m.input(0).instruction;
  if (slice.axis != concat.as<op::Concat>()->axis || slice.step != 1) return decline();
  Values parts;
  Dim offset = 0;
  Dim skipped = 0;
  for (const Value part : concat.inputs) {
    if (!parts.empty() && provably(less_equal(slice.start + slice.count, offset))) break;
    offset = offset + part.dim(slice.axis);
    if (parts.empty() && provably(less_equal(offset, slice.start))) {
      skipped = offset;
    } else {
      parts.push_back(part);
    }
  }
  if (parts.empty() || parts.size() == concat.inputs.size()) return decline();
  return rw.slice(rw.concat(parts, slice.axis), slice.axis, slice.start - skipped, slice.count);
}

bool continues(Value before, Value after, int64_t axis) {
  const auto* a = before.as<op::Slice>();
  const auto* b = after.as<op::Slice>();
  return a != nullptr && b != nullptr && before.input(0) == after.input(0) && a->axis == axis &&
         b->axis == axis && a->step == 1 && b->step == 1 && provably_equal(a->start + a->count, b->start);
}

// Drops empty parts, opens nested concats, and joins neighbouring slices of one tensor.
Rewrite fewer_parts(Rewriter& rw, const Match& m) {
  const int64_t axis = m.root.as<op::Concat>()->axis;
  // The last of a chain opens all the others, or each link would copy the parts of those before it.
  const Instruction* user = rw.graph.use_count(m.result()) == 1 ? rw.graph.users(m.result())[0] : nullptr;
  const bool is_last = user == nullptr || user->op != m.root.op;
  Values parts;
  Values waiting(m.root.inputs.rbegin(), m.root.inputs.rend());
  while (!waiting.empty()) {
    const Value part = waiting.back();
    waiting.pop_back();
    if (part.dim(axis) == 0) continue;
    if (is_last && part.instruction->op == m.root.op && rw.graph.use_count(part) == 1) {
      waiting.insert(waiting.end(), part.instruction->inputs.rbegin(), part.instruction->inputs.rend());
    } else if (!parts.empty() && continues(parts.back(), part, axis)) {
      const op::Slice& first = *parts.back().as<op::Slice>();
      parts.back() = rw.slice(part.input(0), axis, first.start, first.count + part.dim(axis));
    } else {
      parts.push_back(part);
    }
  }
  if (parts.size() <= 1) return parts.empty() ? m.input(0) : parts[0];
  if (parts == m.root.inputs) return decline();
  return rw.concat(parts, axis);
}

}  // namespace

Rules movement() {
  return {{"reshapes", of<op::Reshape>(), same_shape},
          {"reshapes", of<op::Reshape>(), reshape_once},
          {"reshapes", of<op::Reshape>({of<op::Broadcast>()}), view_of_one_value},
          plain_sizes_between_reshapes(),
          {"reshapes", of<op::Transpose>(), transpose_once},
          {"reshapes", of<op::Transpose>({of<op::Broadcast>()}), view_of_one_value},
          {"reshapes", of<op::Broadcast>(), same_shape},
          {"reshapes", of<op::Broadcast>({of<op::Broadcast>()}), skip_first},
          {"slices", of<op::Slice>(), whole_slice},
          {"slices", of<op::Slice>({of<op::Slice>()}), slice_once},
          {"slices", of<op::Slice>({of<op::Broadcast>()}), slice_of_broadcast},
          {"slices", of<op::Slice>({of<op::Concat>()}), slice_of_concat},
          {"concats", of<op::Concat>(), fewer_parts}};
}

}  // namespace dg::rules
