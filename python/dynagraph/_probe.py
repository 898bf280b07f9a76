"""What onnxruntime's SessionOptions holds but does not show.

It is given a probe: a model with no nodes. Its outputs are placeholders with the names of the real
model's initializers, and its inputs have the real model's free dimensions.
"""

import dataclasses
import math
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import Any

import numpy
from numpy.typing import NDArray

from ._arguments import argument
from ._core import InputError, StoppedError
from ._free_dimensions import Dimension, InputDimensions
from ._ort_value import ONNX_CODES, as_input
from ._programs import program
from ._protobuf import field
from ._session_options import (
    EMPTY_MODEL,
    EXTERNAL_FOLDER,
    NO_CPU_FALLBACK,
    AddedOptions,
    SessionOptions,
    config_entry,
)
from ._stopping import stop_scope

_FILLER = "filler"
_FATAL_ONLY = 4
_SECONDS_BETWEEN_POLLS = 0.5
_borrowing = threading.Lock()


def _placeholder(name: str, kind: str, sizes: Sequence[int], external: bool) -> bytes:
    """GraphProto's initializer and output."""
    tensor = b"".join(field(1, size) for size in sizes)
    tensor += field(2, ONNX_CODES[kind]) + field(8, name)
    if external:
        tensor += field(13, field(1, "location") + field(2, _FILLER)) + field(14, 1)
    return field(5, tensor) + field(12, field(1, name))


def _input(name: str, dimension: Dimension) -> bytes:
    """GraphProto's input: a vector of bytes with that name or denotation for its length."""
    size = field(2, dimension.name) if dimension.name else field(3, dimension.denotation)
    tensor = field(1, ONNX_CODES["uint8_type"]) + field(2, field(1, size))
    return field(11, field(1, name) + field(2, field(1, tensor)))


@contextmanager
def _borrowed(options: Any, entries: Mapping[str, str]) -> Iterator[None]:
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
        for key, entry in entries.items():
            if (before := config_entry(options, key)) not in ("", entry):
                restore.callback(options.add_session_config_entry, key, before)
                options.add_session_config_entry(key, entry)
        yield


def _session(model: str | bytes, options: Any) -> Any:
    providers = None if getattr(options, "has_providers", bool)() else ["CPUExecutionProvider"]
    return sys.modules["onnxruntime"].InferenceSession(model, options, providers)


def _is_cancellation(failure: Exception) -> bool:
    return "MODEL_LOAD_CANCELED" in str(failure)


class _Probe:
    def __init__(self, options: Any, model: program, dimensions: InputDimensions) -> None:
        self._options = options
        self._ports = list({one.name: one for one in model._handle.initializers()}.values())
        every = [one for input_dimensions in dimensions.values() for one in input_dimensions]
        asked = {Dimension(one.name, "") for one in every if one.name}
        asked |= {Dimension("", one.denotation) for one in every if one.denotation}
        self._inputs = {f"(input placeholder {i})": one for i, one in enumerate(asked)}
        self.found = AddedOptions()

    def with_empty_placeholders(self) -> None:
        """Costs little, and fails if there is an external initializer or file among the options."""
        empty = [_placeholder(one.name, "float_type", [0], external=False) for one in self._ports]
        external = _placeholder("(external placeholder)", "uint8_type", [1], external=True)
        outputs = self._run([*empty, external], b"\0")
        self.found.initializers = {
            one.name: x for one, x in zip(self._ports, outputs, strict=False) if x.size
        }

    def with_external_placeholders(self) -> None:
        """A tensor that was added is the same whatever fills the placeholders."""
        placeholders = [
            _placeholder(one.name, one.layout.type_string(), one.layout.lens(), external=True)
            for one in self._ports
        ]
        largest = max((one.layout.bytes() for one in self._ports), default=0)
        first, second = (self._run(placeholders, byte * largest) for byte in (b"\0", b"\1"))
        self.found.initializers = {
            one.name: a
            for one, a, b in zip(self._ports, first, second, strict=True)
            if a.size and a.tobytes() == b.tobytes()
        }

    def _run(self, placeholders: Sequence[bytes], filler: bytes) -> list[NDArray[Any]]:
        inputs = [_input(name, one) for name, one in self._inputs.items()]
        graph = field(2, "probe") + b"".join([*placeholders, *inputs])
        with (
            tempfile.TemporaryDirectory() as folder,
            _borrowed(self._options, {EXTERNAL_FOLDER: folder, NO_CPU_FALLBACK: "0"}),
        ):
            model = Path(folder, "probe.onnx")
            model.write_bytes(field(1, 8) + field(7, graph) + field(8, field(2, 13)))
            Path(folder, _FILLER).write_bytes(filler)
            session = _session(str(model), self._options)
            feed = {one.name: self._note_size(one.name, *one.shape) for one in session.get_inputs()}
            try:
                return list(session.run(None, feed))
            except Exception as failure:
                raise InputError(f"an added initializer cannot be read: {failure}") from failure

    def _note_size(self, name: str, size: int | str | None) -> NDArray[Any]:
        """Returns a value for that input."""
        if not isinstance(size, int):
            return numpy.empty(0, numpy.uint8)
        dimension = self._inputs[name]
        if dimension.name:
            self.found.sizes_by_name[dimension.name] = size
        else:
            self.found.sizes_by_denotation[dimension.denotation] = size
        return numpy.empty(size, numpy.uint8)


def _probed(probe: _Probe) -> AddedOptions:
    try:
        probe.with_empty_placeholders()
        return probe.found
    except InputError:
        raise
    except Exception as failure:
        if _is_cancellation(failure):
            raise StoppedError("stopped on request") from failure
        if "FromFilesInMemory" in str(failure):
            raise InputError(
                "SessionOptions.add_external_initializers_from_files_in_memory is not supported"
            ) from failure
        if "initializ" not in str(failure).lower():
            message = f"any added initializers and sizes cannot be read: {failure}"
            warnings.warn(message, stacklevel=6)
            return AddedOptions()
    try:
        probe.with_external_placeholders()
    except Exception as failure:
        raise InputError(f"SessionOptions.add_external_initializers: {failure}") from failure
    return probe.found


def added_options(options: Any, model: program, dimensions: InputDimensions) -> AddedOptions:
    if isinstance(options, SessionOptions):
        # One set of options may serve several models.
        known = {one.name for one in model._handle.initializers()}
        given = options._added.initializers.items()
        initializers = {
            name: argument(as_input(x))._on_host() for name, x in given if name in known
        }
        return dataclasses.replace(options._added, initializers=initializers)
    if not hasattr(options, "add_initializer"):
        return AddedOptions()
    return _probed(_Probe(options, model, dimensions))


def under_cancellation_flag(options: Any) -> AbstractContextManager[None]:
    if isinstance(options, SessionOptions):
        return stop_scope(lambda: options._cancelled)
    if not hasattr(options, "set_load_cancellation_flag"):
        return nullcontext()
    polled = -math.inf

    def cancelled() -> bool:
        nonlocal polled
        if time.monotonic() < polled + _SECONDS_BETWEEN_POLLS:
            return False
        polled = time.monotonic()
        try:
            with _borrowed(options, {}):
                _session(EMPTY_MODEL, options)
        except Exception as failure:
            return _is_cancellation(failure)
        return False

    return stop_scope(cancelled)
