"""onnxruntime's SessionOptions and RunOptions. What changes results is honoured or refused."""

import functools
import sys
import warnings
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from typing import Any

import numpy

from ._core import InputError
from ._stopping import stop_scope

EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"

# A graph with no nodes, whose input and output is the float scalar x. IR version 8, opset 17.
_EMPTY_MODEL = bytes.fromhex(
    "0808 3a1d 120167 5a0b0a017812060a0408011200 620b0a017812060a0408011200 42021011"
)


@dataclass
class RunOptions:
    """Stands in for onnxruntime's. Any thread may set `terminate`, to stop its runs."""

    terminate: bool = False


@dataclass(frozen=True)
class SessionSettings:
    threads: int
    external_data_path: str
    host_allowed: bool


def config_entry(options: Any, key: str) -> str:
    with suppress(AttributeError, RuntimeError):  # the latter if it is not set
        return str(options.get_session_config_entry(key))
    return ""


def read_session_options(options: Any) -> SessionSettings:
    if config_entry(options, "session.set_denormal_as_zero") == "1":
        raise InputError(
            "session.set_denormal_as_zero is not supported: subnormal numbers are kept"
        )
    for name in ("optimized_model_filepath", "enable_profiling"):
        if getattr(options, name, None):
            warnings.warn(f"SessionOptions.{name} has no effect: no file is written", stacklevel=3)
    if getattr(options, "has_providers", bool)():
        warnings.warn("SessionOptions.add_provider has no effect: use `providers`", stacklevel=3)
    return SessionSettings(
        threads=getattr(options, "intra_op_num_threads", 0),
        external_data_path=config_entry(options, EXTERNAL_FOLDER),
        host_allowed=config_entry(options, NO_CPU_FALLBACK) != "1",
    )


@functools.cache
def _empty_session() -> Any:
    onnxruntime = sys.modules["onnxruntime"]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(_EMPTY_MODEL, options, ["CPUExecutionProvider"])


def _refuse_adapters(options: Any) -> None:
    """RunOptions does not show them, but onnxruntime feeds their weights to any model as inputs."""
    try:
        _empty_session().run(None, {"x": numpy.zeros((), "f4")}, options)
    except Exception as refusal:
        if not options.terminate:
            raise InputError(
                "RunOptions.add_active_adapter is not supported; feed the weights as inputs"
            ) from refusal


def under_run_options(options: Any) -> AbstractContextManager[None]:
    if hasattr(options, "add_active_adapter"):
        _refuse_adapters(options)
    return stop_scope(lambda: options.terminate) if hasattr(options, "terminate") else nullcontext()
