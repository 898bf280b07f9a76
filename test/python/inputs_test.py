"""Inputs as users have them: bools of any byte, read-only memory, and lists."""

import tempfile
import unittest
from functools import partial

import dynagraph
import numpy
import onnx
from shapes_model import compiled_for, model_of

BYTES = numpy.uint8([255, 0, 2, 1, 128, 0, 254, 7] * 5)
MASKS = """g (bool[n] a, bool[n] b, bool c, float[n] x) =>
    (bool[n] a, float[] cast, bool[] odd, bool[] same, int64[] at,
     float[] kept, bool[] twice, float[] chosen) {
  cast = Cast<to = 1>(a) odd = Xor(a, b) same = Equal(a, b) at = NonZero(a) kept = Compress(x, a)
  twice = Concat<axis = 0>(a, a)
  chosen = If(c) <then_branch = t () => (float[] y) { y = Neg(x) },
                  else_branch = e () => (float[] z) { z = Abs(x) }> }"""


def assert_masks(program, place=lambda array: array):
    for count in (len(BYTES), 0):
        a, b, x = BYTES[:count], BYTES[::-1][:count].copy(), numpy.arange(count, dtype="f4")
        feed = {"a": a.view("?"), "b": b.view("?"), "c": numpy.array(2, "u1").view("?"), "x": x}
        outputs = program.run({name: place(value) for name, value in feed.items()})
        a, b = a != 0, b != 0
        expected = (
            a,
            a.astype("f4"),
            a ^ b,
            a == b,
            numpy.array(a.nonzero()),
            x[a],
            numpy.tile(a, 2),
            -x,
        )
        for actual, wanted in zip(outputs, expected, strict=True):
            assert actual.numpy().dtype == wanted.dtype
            assert actual.numpy().tobytes() == wanted.tobytes(), (actual.numpy(), wanted)


class BoolTest(unittest.TestCase):
    def test_any_byte_of_an_input_but_zero_is_true(self):
        for target in ("ref", "cpu", "sim"):
            with self.subTest(target):
                program = compiled_for(target, MASKS)
                assert_masks(program)
                assert_masks(program, partial(dynagraph.to_gpu, t=program.get_target()))

    def test_and_so_is_any_of_a_weight(self):
        model = onnx.load_from_string(
            model_of("g () => (bool[] raw, bool[] listed, bool[] outside, bool[] node) {}")
        )

        def mask(name, **fields):
            return onnx.TensorProto(
                name=name, data_type=onnx.TensorProto.BOOL, dims=BYTES.shape, **fields
            )

        outside = mask("outside", data_location=onnx.TensorProto.EXTERNAL)
        outside.external_data.add(key="location", value="mask")
        model.graph.initializer.extend(
            [
                mask("raw", raw_data=BYTES.tobytes()),
                mask("listed", int32_data=BYTES.astype("i4") * 2),
                outside,
            ]
        )
        model.graph.node.append(
            onnx.helper.make_node(
                "Constant", [], ["node"], value=mask("", raw_data=BYTES.tobytes())
            )
        )
        with tempfile.TemporaryDirectory() as folder:
            BYTES.tofile(f"{folder}/mask")
            program = dynagraph.parse_onnx(model.SerializeToString(), external_data_path=folder)
        program.compile(dynagraph.get_target("cpu"))
        self.assertEqual(
            [y.numpy().tobytes() for y in program.run({})], [(BYTES != 0).tobytes()] * 4
        )


class Producer:
    def __init__(self, tensor):
        self.__dlpack__, self.__dlpack_device__ = tensor.__dlpack__, tensor.__dlpack_device__


class OldProducer(Producer):
    """From before DLPack had versions."""

    def __init__(self, tensor):
        super().__init__(tensor)
        self.__dlpack__ = lambda stream=None: tensor.__dlpack__()


class DlpackTest(unittest.TestCase):
    def setUp(self):
        self.fixed = numpy.frombuffer(numpy.float32([1, 2, 3]).tobytes(), "f4")

    def test_read_only_memory_stays_so(self):
        host = dynagraph.get_target("ref")
        for source in (self.fixed, Producer(self.fixed)):
            value = dynagraph.argument(source)
            for same in (value, dynagraph.argument(Producer(value)), dynagraph.to_gpu(value, host)):
                for view in (same.numpy(), numpy.asarray(same), numpy.from_dlpack(same)):
                    self.assertEqual(view.ctypes.data, self.fixed.ctypes.data)
                    with self.assertRaisesRegex(ValueError, "read-only"):
                        view[0] = 5

    def test_other_memory_can_be_written(self):
        array = numpy.zeros(3, "f4")
        for at, source in enumerate((array, Producer(array), OldProducer(array))):
            numpy.from_dlpack(dynagraph.argument(source))[at] = 5
        self.assertEqual(array.tolist(), [5, 5, 5])

    def test_a_capsule_has_the_version_that_its_consumer_knows(self):
        value = dynagraph.argument(self.fixed)
        self.assertIn('"dltensor_versioned"', repr(value.__dlpack__(max_version=(1, 0))))
        self.assertIn('"dltensor"', repr(value.__dlpack__()))
        # An old one might write, so it gets a copy.
        old = dynagraph.argument(OldProducer(value))
        self.assertNotEqual(old.data_ptr(), value.data_ptr())
        self.assertEqual(old.tolist(), [1, 2, 3])
        with self.assertRaisesRegex(BufferError, "read-only"):
            value.__dlpack__(copy=False)

    def test_copies(self):
        on_device = dynagraph.to_gpu(self.fixed, where := dynagraph.get_target("sim"))
        for copy in (
            numpy.from_dlpack(dynagraph.argument(self.fixed), copy=True),
            numpy.from_dlpack(on_device, device="cpu"),
        ):
            copy[0] = 5
            self.assertEqual((copy.tolist(), self.fixed[0]), ([5, 2, 3], 1))
        with self.assertRaises(BufferError):
            numpy.from_dlpack(on_device, device="cpu", copy=False)
        copier = Producer(on_device)
        copier.__dlpack__ = lambda **options: on_device.__dlpack__(copy=True, **options)
        second = dynagraph.argument(copier)
        self.assertTrue(second.on_device())
        self.assertNotEqual(second.data_ptr(), on_device.data_ptr())
        program = compiled_for(where.backend, "g (float[3] x) => (float[3] y) { y = Neg(x) }")
        self.assertEqual(program.run({"x": second})[0].tolist(), [-1, -2, -3])


class ListTest(unittest.TestCase):
    def test_numbers_take_the_type_of_their_input(self):
        program = compiled_for(
            "ref", "g (float[n] x, float16 h, int32[m] i) => (float[n] x, float16 h, int32[m] i) {}"
        )
        outputs = program.run({"x": [1, 2], "h": 3, "i": []})
        self.assertEqual([y.tolist() for y in outputs], [[1, 2], [3], []])
        for wrong in ({"i": [0.5]}, {"i": [2**40]}, {"x": numpy.int64([1])}, {"x": ["1"]}):
            with self.assertRaises(dynagraph.InputError):
                program.run({"x": [1], "h": 3, "i": [1], **wrong})


if __name__ == "__main__":
    unittest.main()
