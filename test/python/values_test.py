"""MIGraphX's members of `shape` and `argument`."""

import tempfile
import unittest
from pathlib import Path

import dynagraph
import numpy
import onnx
from dynagraph import argument, shape


class ShapeTest(unittest.TestCase):
    def test_layouts(self):
        for lens, strides, expected in (
            ([2, 3], [3, 1], {"standard", "packed"}),
            ([2, 3], [1, 2], {"packed", "transposed"}),
            ([2, 3], [4, 1], set()),
            ([2, 3], [1, 4], {"transposed"}),
            ([2, 3], [0, 1], {"broadcasted"}),
            ([2, 3], [0, 0], {"broadcasted", "scalar"}),
            ([2, 1, 3], [1, 0, 2], {"packed", "transposed"}),
            ([0, 3], [0, 0], {"standard", "packed"}),
            ([], [], {"standard", "packed", "scalar"}),
        ):
            layout = shape(lens=lens, strides=strides)
            kinds = ("standard", "packed", "transposed", "broadcasted", "scalar")
            self.assertEqual({kind for kind in kinds if getattr(layout, kind)()}, expected, layout)

    def test_types(self):
        half = shape(type="half", lens=[2])
        self.assertEqual((half.type(), half.type_size()), (shape.type_t.half_type, 2))
        self.assertEqual(shape(type=half.type(), lens=[2]), half)

    def test_a_range_can_be_filled_in(self):
        sizes = shape.dynamic_dimension()
        sizes.min, sizes.max = 1, 4
        self.assertEqual(str(shape(dyn_dims=[sizes])), "f32[1..4]")


class ArgumentTest(unittest.TestCase):
    def test_equality_is_of_values(self):
        array = numpy.float32([[0, 1, 2], [3, 4, 5]])
        same = dynagraph.create_argument(shape(lens=[2, 3], strides=[1, 2]), [-0.0, 1, 2, 3, 4, 5])
        self.assertEqual(argument(array), same)
        self.assertEqual(dynagraph.to_gpu(array, dynagraph.get_target("sim")), same)
        for other in (array + 1, array.astype("f8"), array.reshape(3, 2)):
            self.assertNotEqual(argument(other), same)
        self.assertIn(same, {same})
        with self.assertRaisesRegex(dynagraph.InputError, "6 elements, not 1"):
            dynagraph.create_argument(same.get_shape(), [1])

    def test_files(self):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "x.pb")
            for kind, lens in (("bf16", [2, 3]), ("bool", [0]), ("int64", [])):
                value = dynagraph.generate_argument(shape(kind, lens))
                argument.save(value, path)
                self.assertEqual(argument.load(path), value)
                self.assertEqual(onnx.load_tensor(path).dims, lens)
            with self.assertRaisesRegex(dynagraph.InputError, "absent"):
                argument.load(Path(folder, "absent"))


if __name__ == "__main__":
    unittest.main()
