"""Small models that ask for very much, as a stranger might send them."""

import unittest

import numpy
from driver_case import DriverCase

NUMBERS = "<int64[1] zero = {0}, int64[1] one = {1}, int64[1] last = {-1}, float none = {0}>"


def chain(length: int, link: str, start: str = "float[n] x0") -> str:
    """`link` makes x{next} from x{i}."""
    body = "\n".join(link.format(i=i, next=i + 1) for i in range(length))
    return f"g ({start}) => (float[] x{length}) {NUMBERS} {{ {body} }}"


class HostileModelTest(DriverCase):
    def test_a_tensor_larger_than_memory_is_refused(self) -> None:
        model = self.model("""g (float[1] x) => (float[] y) <int64[2] s = {10000000, 10000000}> {
                                y = Expand(x, s) }""")
        for target in ("--ref", "--cpu"):
            self.assert_refused("out of", "run", model, target)

    def test_importing_does_not_evaluate_a_huge_constant(self) -> None:
        model = self.model("""g (float[1] x) => (float[] y) <int64[1] s = {4000000000000}> {
                                ones = ConstantOfShape<value = int64[1] {1}>(s)
                                times = ReduceSum(ones)
                                y = Tile(x, times) }""")
        self.assertIn("read_size", self.drive("read", model))

    def test_folding_a_tensor_that_cannot_exist_blames_the_model(self) -> None:
        model = self.model("""g (float[1, 1, 2, 2] x) => (float[] y)
            <int64[1, 1, 2, 2] at = {0, 1, 5, 2}, int64[4] shape = {0, 1, 2, 9223372036854775807}> {
              y = MaxUnpool<kernel_shape = [2, 2], strides = [2, 2]>(x, at, shape) }""")
        self.assert_refused("has too many elements", "compile", model, "--cpu")
        self.assertNotIn("internal error", self.errors)

    def test_a_scan_over_a_huge_batch_is_refused_before_it_is_written_out(self) -> None:
        graph = """g (int64[2147483647] lengths, float[2147483647, 1] start,
                      float[2147483647, 1, 1] x) => (float[] y) {
            y = Scan(lengths, start, x) <num_scan_inputs = 1,
                body = b(float[1] s, float[1] a) => (float[1] t) { t = Add(s, a) }> }"""
        self.assert_refused("DYNAGRAPH_MAX_NODES", "read", self.model(graph, opset=8))

    def test_a_window_may_be_far_larger_than_its_input(self) -> None:
        model = self.model("""g (float[1, 1, 2, 2] x) => (float[] y) {
            y = AveragePool<kernel_shape = [1000000, 1000000], auto_pad = "SAME_UPPER">(x) }""")
        x = self.array("x", [[[[1, 2], [3, 6]]]])
        for target in ("--ref", "--cpu"):
            [y] = self.outputs(model, target, "--input", f"x={x}")
            numpy.testing.assert_array_equal(y.ravel(), [3, 3, 3, 3])

    def test_squaring_a_size_again_and_again_overflows(self) -> None:
        body = "\n".join(f"s{i + 1} = Mul(s{i}, s{i})" for i in range(40))
        model = self.model(f"g (float[n] x) => (int64[1] s40) {{ s0 = Shape(x) {body} }}")
        x = self.array("x", [1, 2, 3])
        self.assert_refused("overflows 64 bits", "run", model, "--ref", "--input", f"x={x}")

    def test_a_long_chain_of_crops_has_a_simple_size(self) -> None:
        model = self.model(chain(600, "x{next} = Slice(x{i}, one, last)"))
        [y] = self.outputs(model, "--cpu", "--input", f"x0={self.array('x', range(1202))}")
        numpy.testing.assert_array_equal(y, [600, 601])

    def test_the_depth_of_a_size_has_a_limit_that_can_be_raised(self) -> None:
        model = self.model(chain(1100, "m{i} = Less(none, x{i}) x{next} = Compress(x{i}, m{i})"))
        self.assert_refused("DYNAGRAPH_MAX_SIZE_DEPTH raises the limit", "read", model)
        self.drive("read", model, env={"DYNAGRAPH_MAX_SIZE_DEPTH": "5000"})


if __name__ == "__main__":
    unittest.main()
