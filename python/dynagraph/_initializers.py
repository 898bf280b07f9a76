"""The tensors of SessionOptions.add_initializer and add_external_initializers.

SessionOptions does not show them. So onnxruntime is given a probe: a model with no nodes, whose
outputs are placeholders with the names of the real model's initializers.
"""

import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from ._core import InputError, port
from ._programs import program
from ._session_options import EXTERNAL_FOLDER, NO_CPU_FALLBACK, config_entry

_FILLER = "filler"
_FATAL_ONLY = 4
# In the order of ONNX's codes for them.
_TYPES = "- float uint8 int8 uint16 int16 int32 int64 - bool half double uint32 uint64 - - bf16"
_borrowing = threading.Lock()


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number: int, value: int | str | bytes) -> bytes:
    """One field of a protobuf message; the onnx package need not be installed."""
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    contents = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | 2) + _varint(len(contents)) + contents


def _placeholder(name: str, kind: str, sizes: Sequence[int], external: bool) -> bytes:
    """GraphProto's initializer and output."""
    tensor = b"".join(_field(1, size) for size in sizes)
    tensor += _field(2, _TYPES.split().index(kind.removesuffix("_type"))) + _field(8, name)
    if external:
        tensor += _field(13, _field(1, "location") + _field(2, _FILLER)) + _field(14, 1)
    return _field(5, tensor) + _field(12, _field(1, name))


@contextmanager
def _borrowed(options: Any, folder: str) -> Iterator[None]:
    """Suspends the settings that would make a probe fail, or write the caller's files."""
    attributes = {
        "optimized_model_filepath": "",
        "enable_profiling": False,
        "log_severity_level": _FATAL_ONLY,
    }
    with _borrowing, ExitStack() as restore:
        for name, value in attributes.items():
            restore.callback(setattr, options, name, getattr(options, name))
            setattr(options, name, value)
        for key, entry in {EXTERNAL_FOLDER: folder, NO_CPU_FALLBACK: "0"}.items():
            if (before := config_entry(options, key)) not in ("", entry):
                restore.callback(options.add_session_config_entry, key, before)
                options.add_session_config_entry(key, entry)
        yield


def _probe(options: Any, placeholders: Sequence[bytes], filler: bytes) -> list[NDArray[Any]]:
    graph = _field(2, "probe") + b"".join(placeholders)
    with tempfile.TemporaryDirectory() as folder, _borrowed(options, folder):
        model = Path(folder, "probe.onnx")
        model.write_bytes(_field(1, 8) + _field(7, graph) + _field(8, _field(2, 13)))
        Path(folder, _FILLER).write_bytes(filler)
        providers = None if getattr(options, "has_providers", bool)() else ["CPUExecutionProvider"]
        session = sys.modules["onnxruntime"].InferenceSession(str(model), options, providers)
        try:
            return list(session.run(None, {}))
        except Exception as failure:
            raise InputError(f"an added initializer cannot be read: {failure}") from failure


def _by_empty_placeholders(options: Any, ports: Sequence[port]) -> dict[str, NDArray[Any]]:
    """Costs little, and fails if there is an external initializer or file among the options."""
    placeholders = [_placeholder(one.name, "float", [0], external=False) for one in ports]
    external = _placeholder("(external placeholder)", "uint8", [1], external=True)
    found = _probe(options, [*placeholders, external], b"\0")
    return {one.name: x for one, x in zip(ports, found, strict=False) if x.size}


def _by_external_placeholders(options: Any, ports: Sequence[port]) -> dict[str, NDArray[Any]]:
    """A tensor that was added is the same whatever fills the placeholders."""
    placeholders = [
        _placeholder(one.name, one.layout.type_string(), one.layout.lens(), external=True)
        for one in ports
    ]
    largest = max(one.layout.bytes() for one in ports)
    first, second = (_probe(options, placeholders, byte * largest) for byte in (b"\0", b"\1"))
    return {
        one.name: a
        for one, a, b in zip(ports, first, second, strict=True)
        if a.size and a.tobytes() == b.tobytes()
    }


def added_initializers(options: Any, model: program) -> dict[str, NDArray[Any]]:
    if not hasattr(options, "add_initializer"):
        return {}
    ports = list({one.name: one for one in model._handle.initializers()}.values())
    if not ports:
        return {}
    try:
        return _by_empty_placeholders(options, ports)
    except InputError:
        raise
    except Exception as failure:
        if "FromFilesInMemory" in str(failure):
            raise InputError(
                "SessionOptions.add_external_initializers_from_files_in_memory is not supported"
            ) from failure
        if "initializ" not in str(failure).lower():
            warnings.warn(f"any added initializers cannot be read: {failure}", stacklevel=3)
            return {}
    try:
        return _by_external_placeholders(options, ports)
    except Exception as failure:
        raise InputError(f"SessionOptions.add_external_initializers: {failure}") from failure
