"""Writes model and tensor files as people have them, good and bad: make_files.py OUT_DIR."""

import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnx
from make_models import BIG, parse
from onnx import TensorProto, helper

WEIGHTS = np.array([1, 2, 3], np.float32)

# Models that the tests import, run and expect errors from.
MODELS = {
    "cycle": "(float x) => (float y) { a = Add(x, y)  y = Neg(a) }",
    "dangling_input": "(float x) => (float y) { y = Add(x, ghost) }",
    "dangling_output": "(float x) => (float ghost) { y = Neg(x) }",
    "dangling_capture": """(bool c) => (float y) { y = If(c) <
        then_branch = t() => (float p) { p = Neg(ghost) },
            else_branch = e() => (float q) { q = Neg(ghost) }> }""",
    "defined_twice": "(float x) => (float y) { y = Neg(x)  y = Abs(x) }",
    "string_input": "(string x) => (string y) { y = Identity(x) }",
    "sequence_output": "(float x) => (float y) { y = SequenceConstruct(x) }",
    "complex_cast": "(float x) => (float y) { y = Cast<to = 14>(x) }",
    "wrong_attribute": "(float[2] x) => (float[] y) { y = Concat<axis = 0.5>(x, x) }",
    "missing_attribute": "(float[2] x) => (float[] y) { y = Concat(x, x) }",
    "wrong_choice": '(float[2] x, int64[2] p) => (float[] y) { y = Pad<mode = "mirror">(x, p) }',
    "wrong_axis": "(float[2] x) => (float[] y) { y = Concat<axis = 1>(x, x) }",
    "missing_input": "(float x) => (float y) { y = Add(x) }",
    "extra_output": "(float x) => (float y) { a, y = Neg(x) }",
    "mixed_types": "(float x, int64 n) => (float y) { y = Add(x, n) }",
    "float_indices": "(float[2] x) => (float[] y) { y = Gather(x, x) }",
    "impossible_reshape": """(float[6] x) => (float[] y)
        <int64[2] s = {4, -1}> { y = Reshape(x, s) }""",
    "overflowing_shape": """() => (float[] y)
        <int64[2] s = {4294967296, 4294967296}> { y = ConstantOfShape(s) }""",
    "unsupported": """(float x, bool c) => (float y) {
        a = ProposalLayer_TRT(x)
        unused = Forgotten(x)
        b = com.microsoft.nchwc.Conv(a)
        y = If(c) <then_branch = t() => (float p) { p = local.Wrapper(b) },
            else_branch = e() => (float q) { q = Neg(b) }> }
        <domain: "local", opset_import: ["": 21]> Wrapper(x) => (y) { y = Hidden(x) }""",
    "recursive_function": """(float x) => (float y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again(x) => (y) { y = local.Again(x) }""",
    "exploding_functions": "(float x) => (float y) { y = local.F0(x) }"
    + "".join(
        f"""<domain: "local", opset_import: ["local": 1]> F{i}(x)
            => (y) {{ a = local.F{i + 1}(x)  y = local.F{i + 1}(a) }}"""
        for i in range(40)
    )
    + '<domain: "local", opset_import: ["": 21]> F40(x) => (y) { y = Identity(x) }',
    "vector_for_an_image": """(uint8[3] x, float s, uint8 z) => (uint8[] y) {
        y = com.microsoft.QLinearConv<channels_last = 1>(x, s, z, x, s, z, s, z) }""",
    "countless_coordinates": f"""(float[1, 2] x, int64[1, {BIG}] at) => (float[] y) {{
        y = GatherND<batch_dims = 1>(x, at) }}""",
    "long_shape": "(float[n] x, int64[20000] s) => (float[] y) { y = Reshape(x, s) }",
    "long_axes": """(float x) => (float[] y) <int64 a = {0}, int64 b = {1000}, int64 c = {1}> {
        axes = Range(a, b, c)  y = Unsqueeze(x, axes) }""",
    "growing_rank": """(float x) => (float[] y) <int64[1] first = {0}> {
        y = Loop("", "", x) <body = b(int64 i, bool go, float[] v) => (bool on, float[] w) {
          on = Identity(go)  w = Unsqueeze(v, first) }> }""",
    "growing_sequence": """(float[1] x) => (float[] y) <int64 first = {0}, int64 n = {1000}> {
        none = SequenceEmpty()
        all = Loop(n, "", none)
            <body = b(int64 i, bool go, seq(float[]) s) => (bool on, seq(float[]) t) {
          on = Identity(go)  t = SequenceInsert(s, x, first) }>
        y = ConcatFromSequence<axis = 0>(all) }""",
    "long_split": """(float[n] x, int64[20000] sizes) => (int64 y) {
        parts = SplitToSequence(x, sizes)  y = SequenceLength(parts) }""",
    "long_slices": "(float[2, 1000000] x) => (float[] y) { y = Unique<axis = 0>(x) }",
    "many_skips": f"""(int64[n] x) => (float[] y) {{
        y = TfIdfVectorizer<mode = "TF", min_gram_length = 2, max_gram_length = 2,
          max_skip_count = {BIG}, ngram_counts = [0, 0], pool_int64s = [1, 2],
          ngram_indexes = [0]>(x) }}""",
    "endless_loop": """(float x) => (float y) {
        y = Loop("", "", x) <body = b(int64 i, bool go, float v) => (bool on, float w) {
          on = Identity(go)  w = Neg(v) }> }""",
    "division": "(int64[1] a, int64[1] b) => (int64[1] y) { y = Div(a, b) }",
    "top_k": "(float[n] x, int64[1] k) => (float[] y, int64[] at) { y, at = TopK(x, k) }",
    "named_sizes": """(float[batch, 3] a, float[batch, None] b, float[None] c) => (float[] y) {
        joined = Concat<axis = 1>(a, b)  y = Neg(joined) }""",
    "no_rank": "(float[] x) => (float[] y) { y = Neg(x) }",
}


def with_weights(weights: TensorProto) -> bytes:
    model = parse("(float[3] x) => (float[3] y) { y = Add(x, w) }")
    weights.name = "w"
    model.graph.initializer.append(weights)
    return bytes(model.SerializeToString())


def with_external_weights(location: str, offset: str = "4") -> bytes:
    weights = TensorProto(data_type=TensorProto.FLOAT, dims=[3], data_location=TensorProto.EXTERNAL)
    weights.external_data.add(key="location", value=location)
    weights.external_data.add(key="offset", value=offset)
    return with_weights(weights)


def with_int4_weights(**storage) -> bytes:
    """Its bytes should be 0x21 and 0x0d, for 1, 2 and -3."""
    model = parse("(float[3] x) => (float[3] y) { f = Cast<to = 1>(w)  y = Add(x, f) }")
    model.graph.initializer.add(name="w", data_type=TensorProto.INT4, dims=[3], **storage)
    return bytes(model.SerializeToString())


def nested_ifs(depth: int) -> bytes:
    """Built from the outside in, since protobuf would refuse to copy so deep a message."""
    model = parse("(float x) => (float y) { c = Constant<value = bool {1}>() }")
    graph = model.graph
    for _ in range(depth):
        node = graph.node.add(op_type="If", input=["c"], output=["y"])
        node.attribute.add(name="else_branch", type=onnx.AttributeProto.GRAPH).g.output.add(
            name="x"
        )
        graph = node.attribute.add(name="then_branch", type=onnx.AttributeProto.GRAPH).g
        graph.output.add(name="y")
    graph.node.add(op_type="Neg", input=["x"], output=["y"])
    return bytes(model.SerializeToString())


def long_reversed_chain(length: int) -> bytes:
    model = parse(f"(float v0) => (float v{length}) {{}}")
    for i in reversed(range(length)):
        model.graph.node.add(op_type="Neg", input=[f"v{i}"], output=[f"v{i + 1}"])
    return bytes(model.SerializeToString())


def with_sparse_weights(size: int, index_type: str = "INT64") -> bytes:
    model = parse("(float[3] x) => (float[3] y) { y = Add(x, w) }")
    values = helper.make_tensor("w", TensorProto.FLOAT, [1], [5])
    indices = helper.make_tensor("", getattr(TensorProto, index_type), [1], [2])
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [size]))
    return bytes(model.SerializeToString())


def made_by(producer: str) -> bytes:
    model = parse("(float[3] x) => (float[3] y) <float[3] w = {1, 2, 3}> { y = Add(x, w) }")
    model.producer_name = producer
    return bytes(model.SerializeToString())


def with_a_name_of_the_importer() -> bytes:
    model = parse("(float[n, 2] x) => (float[] y) { s = Squeeze(x)  y = Neg(s) }")
    model.graph.node[1].output[0] = model.graph.output[0].name = "s (whether a size is 1)"
    return bytes(model.SerializeToString())


def write_models() -> None:
    pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n"
    data = bytes(4) + WEIGHTS.tobytes()
    files = {f"{name}.onnx": parse(text).SerializeToString() for name, text in MODELS.items()} | {
        "empty.onnx": b"",
        "text.onnx": b"hello, world\n",
        "lfs.onnx": pointer,
        "page.onnx": b"\n<!DOCTYPE html>\n<html></html>",
        "cut.onnx": with_weights(onnx.numpy_helper.from_array(WEIGHTS))[:50],
        "short_tensor.onnx": with_weights(
            TensorProto(data_type=1, dims=[2**40], raw_data=bytes(8))
        ),
        "huge_tensor.onnx": with_weights(TensorProto(data_type=1, dims=[2**40, 2**40])),
        "negative_tensor.onnx": with_weights(TensorProto(data_type=1, dims=[-3])),
        **{f"sparse_{bits}.onnx": with_sparse_weights(3, f"INT{bits}") for bits in (8, 16, 32, 64)},
        "int4_raw.onnx": with_int4_weights(raw_data=b"\x21\x0d"),
        "int4_typed.onnx": with_int4_weights(int32_data=[0x21, 0x0D]),
        "int4_unpacked.onnx": with_int4_weights(raw_data=b"\x01\x02\x0d"),
        "int4.bin": b"\x21\x0d",
        "int4_external.onnx": with_int4_weights(
            data_location=TensorProto.EXTERNAL,
            external_data=[{"key": "location", "value": "int4.bin"}],
        ),
        "huge_sparse.onnx": with_sparse_weights(2**40),
        "many_axes.onnx": with_weights(TensorProto(data_type=1, dims=[1] * 65, float_data=[1])),
        "flatbuffer.onnx": b"\x14\0\0\0ORTM" + bytes(20),
        "ort_module.onnx": made_by("ORTModule"),
        "taken_name.onnx": with_a_name_of_the_importer(),
        "deep.onnx": nested_ifs(80),
        "long.onnx": long_reversed_chain(30_001),
        "outside.bin": data,
        "external/poids é.bin": data,
        "external/pointer.bin": pointer,
        "external/MODÈLE 1.ONNX": with_external_weights("poids é.bin"),
        "external/missing.onnx": with_external_weights("absent.bin"),
        "external/short.onnx": with_external_weights("poids é.bin", "8"),
        "external/offset.onnx": with_external_weights("poids é.bin", "-4"),
        "external/lfs.onnx": with_external_weights("pointer.bin", "4096"),
        "external/parent.onnx": with_external_weights("sub/../../outside.bin"),
        "external/absolute.onnx": with_external_weights(os.path.abspath("outside.bin")),
        "external/link.onnx": with_external_weights("link.bin"),
        "hub/blobs/1a": with_external_weights("model.onnx_data"),
        "hub/blobs/2b": data,
    }
    for name, contents in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_bytes(contents)
    Path("external/link.bin").symlink_to("../outside.bin")
    Path("hub/snapshots/main").mkdir(parents=True)
    Path("hub/snapshots/main/model.onnx").symlink_to("../../blobs/1a")
    Path("hub/snapshots/main/model.onnx_data").symlink_to("../../blobs/2b")
    with zipfile.ZipFile("checkpoint.onnx", "w") as archive:
        archive.writestr("archive/data.pkl", b"\x80\x02")


def write_tensors() -> None:
    counting = np.arange(24, dtype=np.float32).reshape(2, 3, 4)
    np.save("plain.npy", counting)
    np.save("fortran.npy", np.asfortranarray(counting))
    np.save("big_endian.npy", counting.astype(">f4"))
    for version in (2, 3):
        with open(f"version_{version}.npy", "wb") as file:
            np.lib.format.write_array(file, counting, (version, 0))
    np.savez("stored.npz", **{"in/x:0": counting, "count": np.int64(7)})  # type: ignore[arg-type]
    np.savez_compressed("deflated.npz", **{"in/x:0": counting, "count": np.int64(7)})  # type: ignore[arg-type]
    np.savez("none.npz")
    np.save("objects.npy", np.array([{}], object))
    np.save("complex.npy", np.zeros(2, np.complex64))
    Path("cut.npy").write_bytes(Path("plain.npy").read_bytes()[:-4])
    Path("cut.npz").write_bytes(Path("stored.npz").read_bytes()[:-30])
    with zipfile.ZipFile("overlapping.npz", "w") as archive:
        archive.write("plain.npy")
        archive.filelist *= 8
    for name in (
        "bool",
        "int8",
        "int64",
        "uint16",
        "uint32",
        "uint64",
        "float16",
        "float32",
        "float64",
    ):
        values = np.array([0, 1, 100], name)
        np.save(f"{name}.npy", values)
        typed = helper.make_tensor("t", helper.np_dtype_to_tensor_dtype(values.dtype), [3], values)
        onnx.save_tensor(typed, f"{name}.pb")


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    write_models()
    write_tensors()
