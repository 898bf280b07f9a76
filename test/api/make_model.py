"""Writes pick.onnx: one output has a data-dependent size, and the other's index can be wrong."""

from pathlib import Path

import onnx.parser

MODEL = """
<ir_version: 8, opset_import: ["" : 17], metadata_props: ["purpose" : "tests"]>
pick (float[n] values, int64[1] at) => (float[kept] positive, float[1] picked) {
    zero = Constant<value = float {0}>()
    keep = Greater(values, zero)
    positive = Compress(values, keep)
    [pick] picked = Gather(values, at)
}
"""

onnx.save(onnx.parser.parse_model(MODEL), Path(__file__).with_name("pick.onnx"))
