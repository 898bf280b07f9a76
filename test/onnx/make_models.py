"""Writes small models, with onnxruntime's outputs, in the layout of ONNX's tests.

Usage: make_models.py OUT_DIR
A model whose name starts with "staged_" has a rank, an axis or a length that depends on data.
"""

import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
import onnxruntime

Array = np.ndarray[Any, Any]
BIG = 2**63 - 1
RANDOM = np.random.default_rng(1)


class Case(NamedTuple):
    name: str
    text: str
    data_sets: Iterable[Sequence[Any]]
    opset: int = 21


def parse(text: str, opset: int = 21) -> onnx.ModelProto:
    return onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]> model {text}'
    )


def noise(*shape: int) -> Array:
    return RANDOM.uniform(-2, 2, shape)


def shape_cases() -> Iterator[Case]:
    yield Case(
        "reshape_by_data",
        "(float[a, b, c] x, int64[3] s) => (float[] y) { y = Reshape(x, s) }",
        [(noise(2, 3, 4), s) for s in ([0, -1, 2], [-1, 0, 0], [4, 0, 2], [1, 1, -1], [0, 0, 0])],
    )
    yield Case(
        "reshape_copies_for_a_computed_zero",
        """(float[n, 2, 3] x) => (float[] y, float[] z, float[] w)
            <int64[1] one = {1}, int64[1] rest = {-1}> {
          n = Shape<end = 1>(x)
          s = Concat<axis = 0>(one, n, rest)
          y = Reshape(x, s)
          z = Reshape(y, rest)
          t = Concat<axis = 0>(rest, n)
          w = Reshape(x, t) }""",
        [[noise(n, 2, 3)] for n in (0, 1, 5)],
    )
    yield Case(
        "sizes_through_attention",
        """(float[b, n, 4] x) => (float[] y)
          <int64[1] two = {2}, int64[1] last = {-1}, int64[1] one = {1}> {
          b = Shape<end = 1>(x)
          n = Shape<start = 1, end = 2>(x)
          final = Slice(x, last, n, one)
          scaled = Mul(x, final)
          heads = Mul(b, two)
          s = Concat<axis = 0>(heads, n, two)
          merged = Reshape(scaled, s)
          t = Concat<axis = 0>(b, two, n, two)
          y = Reshape(merged, t) }""",
        [[noise(b, n, 4)] for b, n in ((2, 3), (1, 1), (0, 3))],
    )
    ends = (-BIG - 1, -9, -2, 0, 3, 9)
    for step in (1, 3, -1, -2):
        yield Case(
            f"slice_by_data_{'up' if step > 0 else 'down'}_{abs(step)}",
            f"""(float[n] x, int64[1] a, int64[1] b) => (float[] y)
                <int64[1] axes = {{0}}, int64[1] s = {{{step}}}> {{
              y = Slice(x, a, b, axes, s) }}""",
            [
                (noise(n), [a], [b])
                for n in (0, 5)
                for a, b in itertools.product((*ends[1:], BIG), ends)
            ],
        )
    yield Case(
        "slice_crops_both_ends",
        """(float[n] x) => (float[] y, float[] z)
            <int64[1] a = {2}, int64[1] b = {-1}, int64[1] axes = {0}, int64[1] s = {2}> {
          y = Slice(x, a, b)  z = Slice(y, a, b, axes, s) }""",
        [[noise(n)] for n in (0, 1, 3, 4, 7, 12)],
    )
    for mode in ("constant", "edge", "reflect", "wrap"):
        yield Case(
            f"pad_{mode}_by_data",
            f"""(float[h, w] x, int64[4] pads) => (float[] y) <float fill = {{7}}> {{
              y = Pad<mode = "{mode}">(x, pads, fill) }}""",
            [
                (noise(4, 5), pads)
                for pads in ([0, 0, 0, 0], [1, 2, 3, 0], [-1, 2, 2, -2], [0, -1, 0, -1])
            ],
        )
    yield Case(
        "pad_removes_what_it_adds",
        "(float[n] x, int64[2] pads) => (float[] y) { y = Pad(x, pads) }",
        [(noise(2), pads) for pads in ([3, -4], [-3, 2], [-2, 0])],
    )
    yield Case(
        "split_unevenly",
        """(float[n, 2] x)
            => (float[] a, float[] b, float[] c) { a, b, c = Split<num_outputs = 3>(x) }""",
        [[noise(n, 2)] for n in (3, 7, 8)],
    )
    yield Case(
        "expand_and_tile_by_data",
        """(float[a, b] x, int64[2] s)
            => (float[] y, float[] z) { y = Expand(x, s)  z = Tile(x, s) }""",
        [(noise(1, 3), [2, 1]), (noise(2, 1), [1, 0]), (noise(2, 3), [2, 3])],
    )
    for name, steps in (
        ("int64", [(2**60, 2**60 + 7, 3), (5, -4, -2), (3, 3, 1), (3, 0, 1)]),
        ("int32", [(-(2**31), 2**31 - 1, 2**30), (4, 0, -1)]),
        ("float", [(0.5, 3, 0.75), (1, -1, -0.5), (1, 0, 1)]),
    ):
        yield Case(
            f"range_{name}",
            f"({name} a, {name} b, {name} c) => ({name}[] y) {{ y = Range(a, b, c) }}",
            steps,
        )
    for name, nodes in (
        ("negated", "t = Neg(a) c = Less(t, zero)"),
        ("absolute", "t = Abs(a) c = Less(t, zero)"),
        ("incremented", "t = Add(a, one) c = Less(t, zero)"),
        ("decremented", "t = Sub(a, one) c = Less(t, zero)"),
        ("tripled", "t = Mul(a, three) c = Less(t, zero)"),
        ("compared", "n = Shape(x) t = Mul(n, huge) c = Less(a, t)"),
        ("raised", "t = Max(a, huge) c = Equal(t, huge)"),
        ("reduced", "both = Concat<axis = 0>(a, huge) t = ReduceMax(both) c = Equal(t, huge)"),
    ):
        yield Case(
            f"size_from_a_huge_number_{name}",
            f"""(float[m] x, int64[1] a) => (float[] y) <int64[1] zero = {{0}},
              int64[1] one = {{1}}, int64[1] three = {{3}}, int64[1] huge = {{{2**50}}}> {{
              {nodes}
              end = Where(c, one, three)
              y = Slice(x, zero, end) }}""",
            [(noise(4), [a]) for a in (BIG, -BIG - 1, 2**62, 2**48, 5, -5)],
        )
    yield Case(
        "sizes_through_int32",
        """(float[a, b] x) => (float[] y, int32[] r) <int32 zero = {0}, int32 one = {1}> {
          count = Size(x)
          narrow = Cast<to = 6>(count)
          r = Range(zero, narrow, one)
          s = Shape(x)
          s32 = Cast<to = 6>(s)
          s64 = Cast<to = 7>(s32)
          y = Reshape(x, s64) }""",
        [[noise(2, 3)], [noise(0, 3)]],
    )
    yield Case(
        "staged_squeeze_without_axes",
        "(float[a, 1, b] x) => (float[] y) { y = Squeeze(x) }",
        [[noise(a, 1, b)] for a in (1, 2) for b in (0, 1)],
    )
    yield Case(
        "staged_rank_from_data",
        "(float[24] x, int64[r] s) => (float[] y) { y = Reshape(x, s) }",
        [(noise(24), s) for s in ([24], [2, -1], [2, 3, 4])],
    )
    yield Case(
        "staged_computed_axis",
        """(float[2, 3] x, int64[1] a)
            => (float[] y) { axes = Abs(a)  y = ReduceSum<keepdims = 0>(x, axes) }""",
        [(noise(2, 3), [a]) for a in (0, -1)],
    )


def value_cases() -> Iterator[Case]:
    reductions = ("L1", "L2", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
    for name, x in (("float", noise(3, 4) * 50), ("int32", [[-3, 5, 2], [7, -8, -1]])):
        kinds = [kind for kind in reductions if name == "float" or kind != "LogSumExp"]
        yield Case(
            f"reductions_{name}",
            f"""({name}[a, b] x) => ({", ".join(f"{name}[] {kind}" for kind in kinds)})
                <int64[1] axes = {{-1}}> {{"""
            + " ".join(f"{kind} = Reduce{kind}(x, axes)" for kind in kinds)
            + "}",
            [[x]],
        )
    activations = (
        "Celu",
        "Elu",
        "Gelu",
        "HardSigmoid",
        "HardSwish",
        "Mish",
        "Selu",
        "Softplus",
        "Softsign",
    )
    yield Case(
        "activations_far_from_zero",
        f"(float[n] x) => ({', '.join(f'float[] {kind}' for kind in activations)}) {{"
        + " ".join(f"{kind} = {kind}(x)" for kind in activations)
        + "}",
        [[[-1e4, -100, -1e-4, 0, 0.5, 100, 1e4]]],
    )
    yield Case(
        "pow_of_mixed_types",
        """(float[3] x, int64[3] n) => (float[] a, int64[] b, int64[] c) {
          a = Pow(x, n)  b = Pow(n, x)  c = Pow(n, n) }""",
        [([-1, 2, 0.5], [3, 5, 9])],
    )
    yield Case(
        "clip_with_crossed_limits",
        "(int64[3] x, int64 low, int64 high) => (int64[] y) { y = Clip(x, low, high) }",
        [([-BIG, 2, BIG], 5, 1), ([-BIG, 2, BIG], -BIG + 1, BIG - 1)],
    )
    for is_sorted in (0, 1):
        for label, axis in (("elements", ""), ("columns", ", axis = 1")):
            yield Case(
                f"unique_{label}_{'sorted' if is_sorted else 'as_met'}",
                f"""(float[2, n] x)
                    => (float[] y, int64[] first, int64[] inverse, int64[] counts) {{
                  y, first, inverse, counts = Unique<sorted = {is_sorted}{axis}>(x) }}""",
                [[RANDOM.integers(0, 3, (2, n))] for n in (1, 12)],
            )
    yield Case(
        "non_zero_of_floats",
        "(float[a, b, 2] x) => (int64[] y) { y = NonZero(x) }",
        [[[[[0, -0.0], [np.nan, 0.25]]]], [np.zeros((2, 1, 2))], [np.zeros((0, 3, 2))]],
    )
    yield Case(
        "compress_by_a_mask_of_another_length",
        "(float[2, 4] x, bool[n] keep) => (float[] y) { y = Compress<axis = 1>(x, keep) }",
        [(noise(2, 4), keep) for keep in ([0, 1], [0, 0, 0, 0], [1, 0, 1, 1, 0, 0])],
    )
    yield Case(
        "gathers_with_negative_indices",
        """(float[2, 3, 4] x, int64[2, n, 1] at) => (float[] a, float[] b, float[] c) {
          a = GatherND<batch_dims = 1>(x, at)
          narrow = Cast<to = 6>(at)
          b = GatherElements<axis = -1>(x, narrow)
          c = Gather<axis = 1>(x, narrow) }""",
        [(noise(2, 3, 4), RANDOM.integers(-3, 3, (2, n, 1))) for n in (1, 3)],
    )
    yield Case(
        "scatters_with_repeated_indices",
        """(float[3, 2] x, int64[n, 1] at, float[n, 2] rows, float[n, 1] cells)
            => (float[] a, float[] b) {
          a = ScatterND<reduction = "add">(x, at, rows)
          b = ScatterElements<reduction = "max">(x, at, cells) }""",
        [(noise(3, 2), RANDOM.integers(-3, 3, (n, 1)), noise(n, 2), noise(n, 1)) for n in (0, 7)],
    )
    yield Case(
        "attributes_of_opset_7",
        """(float[4, 1, 6] x) => (float[] y, int64[] at) {
          a = Squeeze<axes = [1]>(x)
          b = Slice<starts = [1], ends = [1000], axes = [1]>(a)
          c = Pad<pads = [0, 1, 0, 0], value = 0.5>(b)
          d, e = Split<axis = 1, split = [2, 4]>(c)
          f = Clip<min = -1.0>(e)
          g = Dropout<ratio = 0.5>(f)
          y, at = TopK<k = 2>(g) }""",
        [[noise(4, 1, 6)]],
        opset=7,
    )


def branch_cases() -> Iterator[Case]:
    yield Case(
        "if_nested_with_captures",
        """(float[n] x, bool a, bool b) => (float[] y) <float[1] w = {3}> {
          doubled = Add(x, x)
          y = If(a) <then_branch = t() => (float[] r) {
              r = If(b) <then_branch = tt() => (float[] p) { p = Mul(doubled, w) },
                         else_branch = te() => (float[] q) { q = Concat<axis = 0>(x, w) }> },
            else_branch = e() => (float[] s) { s = Neg(x) }> }""",
        [(noise(3), a, b) for a in (0, 1) for b in (0, 1)],
    )
    yield Case(
        "if_on_numbers_beyond_any_size",
        """(int64 a, int64 b) => (int64[] y, int64[] z)
            <int64 unit = {1125899906842624}, int64 zero = {0}, int64 one = {1}> {
          same = Equal(a, b)
          y = If(same) <then_branch = t() => (int64[] p) { p = Neg(a) },
              else_branch = e() => (int64[] q) { q = Abs(b) }>
          units = Div(a, unit)
          z = Range(zero, units, one) }""",
        [(2**52, 2**52), (2**52, 2**52 + 1)],
    )
    yield Case(
        "if_gives_sizes",
        """(float[a, b] x, bool flat) => (float[] y) {
          s = If(flat) <then_branch = t() => (int64[] p) { p = Constant<value_ints = [1, -1]>() },
                        else_branch = e() => (int64[] q) { q = Shape(x) }>
          y = Reshape(x, s) }""",
        [(noise(2, 3), flat) for flat in (0, 1)],
    )
    yield Case(
        "if_with_an_impossible_branch",
        """(float[6] x, bool wrong) => (float[] y) {
          y = If(wrong) <then_branch = t()
              => (float[] p) { s = Constant<value_ints = [7]>()  p = Reshape(x, s) },
                         else_branch = e() => (float[] q) { q = Neg(x) }> }""",
        [(noise(6), 0)],
    )
    yield Case(
        "staged_axis_inside_a_branch",
        """(float[2, 3] x, int64[1] a, bool sums) => (float[] y) {
          y = If(sums) <then_branch = t() => (float[] p) { axes = Abs(a)  p = ReduceSum(x, axes) },
                        else_branch = e() => (float[] q) { q = Neg(x) }> }""",
        [(noise(2, 3), [a], sums) for a, sums in ((0, 1), (-1, 1), (9, 0))],
    )
    yield Case(
        "functions_with_attributes",
        """(float[n] x, bool c)
            => (float[] y, float[] z) { y = local.Outer<slope = 0.5>(x, c)  z = local.Inner(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]> Outer<slope>(x, c) => (y) {
          y = If(c) <then_branch = t() => (float[] p) { p = local.Inner<a: float = @slope>(x) },
                     else_branch = e() => (float[] q) { q = Neg(x) }> }
        <domain: "local", opset_import: ["": 21]> Inner<a: float = 0.25>(x) => (y) {
          y = LeakyRelu<alpha: float = @a>(x) }""",
        [(noise(9), c) for c in (0, 1)],
    )
    yield Case(
        "staged_axis_inside_a_function",
        """(float[2, 3] x, int64[1] a, int64[1] b) => (float[] y, float[] z) {
          y = local.Total(x, a)  z = local.Total(x, b) }
        <domain: "local", opset_import: ["": 21]> Total(x, a)
            => (y) { axes = Abs(a)  y = ReduceSum(x, axes) }""",
        [(noise(2, 3), [0], [-1])],
    )


def loop_cases() -> Iterator[Case]:
    trips = [(noise(4, 2), n) for n in (1, 4)]
    yield Case(
        "loop_until_a_condition",
        """(float x, bool start) => (float[] y, int64[] steps) <float limit = {100}> {
          y, steps = Loop("", start, x)
              <body = b(int64 i, bool go, float v) => (bool on, float w, int64 step) {
            w = Add(v, v)  on = Less(w, limit)  step = Identity(i) }> }""",
        [(1, 1), (200, 1), (1, 0)],
    )
    yield Case(
        "loop_with_changing_sizes",
        """(float[m, 2] x, int64 n) => (float[] y, float[] z) {
          y, z = Loop(n, "", x, x)
              <body = b(int64 i, bool go, float[] u, float[] v) => (bool on, float[] p, float[] q) {
            on = Identity(go)  p = Concat<axis = 0>(u, u)  q = Neg(u) }> }""",
        [*trips, (noise(4, 2), 0)],
    )
    yield Case(
        "loop_appends_to_a_tensor",
        """(float[m, 2] x, int64 n) => (float[] y, float[] z) <int64[1] first = {0}> {
          y, z = Loop(n, "", x, x)
              <body = b(int64 i, bool go, float[] u, float[] v) => (bool on, float[] p, float[] q) {
            on = Identity(go)
            at = Unsqueeze(i, first)
            row = Gather(x, at)
            p = Concat<axis = 0>(u, row, row)
            length = Shape<end = 1>(v)
            real = Cast<to = 1>(length)
            scaled = Mul(row, real)
            q = Concat<axis = 0>(v, scaled) }> }""",
        [*trips, (noise(4, 2), 0), (noise(0, 2), 0)],
    )
    yield Case(
        "loop_appends_to_a_sequence",
        """(float[m, 2] x, int64 n)
            => (float[] joined, float[] stacked, int64[] length, float[] last)
        <int64 end = {-1}, float[2] head = {8, 9}> {
          start = SequenceConstruct(head)
          rows = SplitToSequence<keepdims = 0>(x)
          all = Loop(n, "", start)
              <body = b(int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) u) {
            on = Identity(go)
            row = SequenceAt(rows, i)
            other = Neg(row)
            t = SequenceInsert(s, row)
            u = SequenceInsert(t, other) }>
          joined = ConcatFromSequence<axis = 0>(all)
          stacked = ConcatFromSequence<axis = 1, new_axis = 1>(all)
          length = SequenceLength(all)
          last = SequenceAt(all, end) }""",
        [*trips, (noise(4, 2), 0)],
    )
    yield Case(
        "loop_appends_pieces_until_a_stop",
        """(int64[n] codes, float[2, m] x, int64 at)
            => (float[] joined, int64[] length, float[] one)
        <int64 zero = {0}, int64[1] first = {0}, int64[1] second = {1}, bool yes = {1}> {
          start = SequenceConstruct(x)
          all, sum = Loop("", yes, start, zero)
              <body = b(int64 i, bool go, seq(float[]) s, int64 before)
                  => (bool on, seq(float[]) u, int64 after) {
            code = Gather(codes, i)
            end = Unsqueeze(code, first)
            piece = Slice(x, first, end, second)
            t = SequenceInsert(s, piece)
            u = SequenceInsert(t, x)
            after = Add(before, code)
            on = Greater(code, zero) }>
          joined = ConcatFromSequence<axis = -1>(all)
          count = SequenceLength(all)
          length = Add(count, sum)
          one = SequenceAt(all, at) }""",
        [
            ([2, 1, 0, 9], noise(2, 3), 3),
            ([0], noise(2, 0), -1),
            ([1, 2] * 200 + [0], noise(2, 2), 7),
        ],
    )
    yield Case(
        "repeat_interleave_by_sequences",
        """(float[n, 2] x, int64[n] repeats) => (float[] y) <int64[1] one = {1}> {
          count = Shape(repeats)
          ones = ConstantOfShape<value = int64[1] {1}>(count)
          rows = SplitToSequence(x, ones)
          times = SplitToSequence(repeats, ones)
          trips = SequenceLength(rows)
          none = SequenceEmpty()
          all = Loop(trips, "", none)
              <body = b(int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) t) {
            on = Identity(go)
            row = SequenceAt(rows, i)
            time = SequenceAt(times, i)
            shape = Concat<axis = 0>(time, one)
            copies = Tile(row, shape)
            t = SequenceInsert(s, copies) }>
          y = ConcatFromSequence<axis = 0>(all) }""",
        [(noise(len(repeats), 2), repeats) for repeats in ([2, 0, 3], [1], [4, 1, 1, 1, 2])],
    )
    yield Case(
        "split_into_any_number_of_pieces",
        """(float[2, m] x, int64[n] sizes, int64 at) => (float[] one, float[] whole) {
          pieces = SplitToSequence<axis = 1>(x, sizes)
          one = SequenceAt(pieces, at)
          whole = ConcatFromSequence<axis = 1>(pieces) }""",
        [(noise(2, 6), [1, 3, 2], 1), (noise(2, 4), [4], -1), (noise(2, 5), [1, 1, 2, 1], -2)],
    )
    yield Case(
        "staged_pieces_joined_along_another_axis",
        """(float[m, 2] x, int64[n] sizes) => (float[] y) {
          pieces = SplitToSequence(x, sizes)
          y = ConcatFromSequence<axis = 1>(pieces) }""",
        [(noise(6, 2), [2, 2, 2]), (noise(6, 2), [3, 3])],
    )
    yield Case(
        "loop_appends_unlike_elements",
        """(float[m, 2] x, int64 n) => (float[] y) <int64[1] first = {0}> {
          none = SequenceEmpty()
          all = Loop(n, "", none)
              <body = b(int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) t) {
            on = Identity(go)  start = Unsqueeze(i, first)  end = Shape<end = 1>(x)
            tail = Slice(x, start, end)
            t = SequenceInsert(s, tail) }>
          y = ConcatFromSequence<axis = 0>(all) }""",
        trips,
    )
    yield Case(
        "staged_loop_changes_a_rank",
        """(float x, bool start) => (float[] y, float[] seen)
            <int64[1] first = {0}, float limit = {5}> {
          y, seen = Loop("", start, x)
              <body = b(int64 i, bool go, float[] v) => (bool on, float[] w, float total) {
            twice = Add(v, v)  w = Unsqueeze(twice, first)
            total = ReduceSum<keepdims = 0>(w)  on = Less(total, limit) }> }""",
        [(1, 1), (9, 1), (1, 0)],
    )
    yield Case(
        "loop_inside_a_loop",
        """(float[m, 2] x, int64 n) => (float[] y) {
          y = Loop(n, "", x) <body = outer(int64 i, bool go, float[] u) => (bool on, float[] p) {
            on = Identity(go)
            p = Loop(i, "", u)
                <body = inner(int64 j, bool still, float[] v) => (bool more, float[] q) {
              more = Identity(still)  row = Gather(x, j)  q = Add(v, row) }> }> }""",
        trips,
    )
    yield Case(
        "scan_backwards_along_other_axes",
        """(float[2] start, float[2, n] x, float[n, 2] w) => (float[] last, float[] all) {
          last, all = Scan(start, x, w) <num_scan_inputs = 2, scan_input_axes = [1, 0],
            scan_input_directions = [1, 0], scan_output_axes = [-1], scan_output_directions = [1],
            body = b(float[2] s, float[2] a, float[2] c) => (float[2] t, float[2] item) {
              scaled = Mul(s, c)  t = Add(scaled, a)  item = Identity(t) }> }""",
        [(noise(2), noise(2, n), noise(n, 2)) for n in (1, 5)],
    )
    yield Case(
        "scan_of_opset_8",
        """(int64[2] lengths, float[2, 3] start, float[2, 4, 3] x) => (float[] last, float[] all) {
          last, all = Scan(lengths, start, x) <num_scan_inputs = 1, directions = [1],
            body = b(float[3] s, float[3] a)
                => (float[3] t, float[3] item) { t = Add(s, a)  item = Neg(t) }> }""",
        [([4, 2], noise(2, 3), noise(2, 4, 3))],
        opset=8,
    )


def sequence_cases() -> Iterator[Case]:
    yield Case(
        "sequence_edits",
        """(float[n] a, float[3] b, int64 at) => (float[] y, float[] z, bool[] has)
            <int64 first = {0}> {
          s = SequenceConstruct(a, b)
          t = SequenceInsert(s, b, first)
          u = SequenceMap(t, b)
              <body = m(float[] e, float[] c) => (float[] r) { r = Concat<axis = 0>(e, c) }>
          v = SequenceErase(u)
          maybe = Optional(v)
          has = OptionalHasElement(maybe)
          w = OptionalGetElement(maybe)
          y = ConcatFromSequence<axis = 0>(w)
          other = Neg(b)
          alike = SequenceConstruct(b, other)
          z = SequenceAt(alike, at) }""",
        [(noise(2), noise(3), at) for at in (0, -1)],
    )
    yield Case(
        "staged_split_into_chunks",
        """(float[2, n] x, int64 at) => (float[] y, int64[] count) <int64 size = {2}> {
          parts = SplitToSequence<axis = 1>(x, size)
          count = SequenceLength(parts)
          y = SequenceAt(parts, at) }""",
        [(noise(2, 5), -1), (noise(2, 4), 0)],
    )


def write(case: Case, folder: Path) -> None:
    model = parse(case.text, case.opset)
    folder.mkdir(parents=True)
    onnx.save(model, folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    for number, values in enumerate(case.data_sets):
        inputs = {
            declared.name: np.array(
                value, onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
            )
            for declared, value in zip(model.graph.input, values, strict=True)
        }
        data_set = folder / f"test_data_set_{number}"
        data_set.mkdir()
        for prefix, arrays in (("input", inputs.values()), ("output", session.run(None, inputs))):
            for position, array in enumerate(arrays):
                onnx.save_tensor(
                    onnx.numpy_helper.from_array(array), data_set / f"{prefix}_{position}.pb"
                )


if __name__ == "__main__":
    for case in (*shape_cases(), *value_cases(), *branch_cases(), *loop_cases(), *sequence_cases()):
        write(case, Path(sys.argv[1]) / case.name)
