"""ONNX's node tests that pass without onnxruntime must pass through the provider too.

Its CPU may take part only in giving a sequence or an optional, which a plug-in cannot do.
"""

import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper
from sessions import CPU, DEVICE, ROOT, open_session, session_options

sys.path.append(str(ROOT / "test" / "onnx" / "conformance"))
import node_tests

PASSED = "pass"
SHARED = "pass with onnxruntime's CPU giving a sequence or an optional"
UNLOADABLE = "are refused by onnxruntime before it asks any provider"
FAILED = "fail"

READERS = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def read(data, role, ports):
    values = {}
    for position, port in enumerate(ports):
        message, convert = READERS[port.type.WhichOneof("value")]
        values[port.name] = convert(
            message.FromString((data / f"{role}_{position}.pb").read_bytes())
        )
    return values


def compare(found, wanted):
    if wanted is None:
        assert found is None
    elif isinstance(wanted, list):
        for pair in zip(found, wanted, strict=True):
            compare(*pair)
    else:
        np.testing.assert_allclose(found, wanted, node_tests.RTOL, node_tests.ATOL, strict=True)


def refusal_without_us(path):
    try:
        ort.InferenceSession(path, session_options(fallback=True), providers=[CPU])
    except Exception as refusal:
        return str(refusal)
    return None


def outcome(folder):
    path = folder / "model.onnx"
    graph = onnx.load(path).graph
    shared = any(not port.type.HasField("tensor_type") for port in graph.output)
    try:
        session = open_session(path, fallback=shared)
    except Exception as refusal:
        if str(refusal) == refusal_without_us(path):
            return UNLOADABLE
        raise
    for data in folder.glob("test_data_set_*"):
        found = session.run(None, read(data, "input", graph.input))
        compare(found, list(read(data, "output", graph.output).values()))
    return SHARED if shared else PASSED


def main():
    listed = node_tests.listed_failures(DEVICE)
    names = defaultdict(list)
    for folder in sorted((Path(onnx.__file__).parent / "backend/test/data/node").glob("test_*")):
        if folder.name in listed or not node_tests.is_eligible(folder, node_tests.NUMPY_TYPES):
            continue
        try:
            names[outcome(folder)].append(folder.name)
        except Exception as failure:
            print(f"{folder.name}: {' '.join(str(failure).split())[:400]}")
            names[FAILED].append(folder.name)
    for kind, found in names.items():
        print(len(found), kind, *([] if kind == PASSED else [":", *found]))
    return 1 if names[FAILED] or not names[PASSED] else 0


if __name__ == "__main__":
    sys.exit(main())
