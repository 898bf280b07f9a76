"""A model beyond protobuf's 2 GB. Its weights are a sparse file, so it takes no disk space."""

import unittest

import onnx
from driver_case import DriverCase

SIZE = 2**31 + 8


class LargeModelTest(DriverCase):
    def test_weights_beyond_two_gigabytes_are_reached(self) -> None:
        path = self.model("g (int64[3] at) => (uint8[3] y) { y = Gather(table, at) }")
        model = onnx.load(path)
        table = model.graph.initializer.add(
            name="table",
            data_type=onnx.TensorProto.UINT8,
            dims=[SIZE],
            data_location=onnx.TensorProto.EXTERNAL,
        )
        table.external_data.add(key="location", value="weights")
        path.write_bytes(model.SerializeToString())
        with (self.folder / "weights").open("wb") as weights:
            weights.write(b"\x05")
            weights.seek(SIZE - 2)
            weights.write(b"\x06\x07")

        at = self.array("at", [0, SIZE - 2, -1], "int64")
        for target in ("--cpu", "--sim"):
            with self.subTest(target):
                picked = self.outputs(path, target, "--input", f"at={at}")[0]
                self.assertEqual(list(picked), [5, 6, 7])


if __name__ == "__main__":
    unittest.main()
