"""onnxruntime's SessionOptions and RunOptions. What changes results is honoured or refused."""

import enum
import functools
import sys
import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy

from ._core import InputError
from ._stopping import stop_scope

EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
NO_CPU_FALLBACK = "session.disable_cpu_ep_fallback"

# A graph with no nodes, whose input and output is the float scalar x. IR version 8, opset 17.
EMPTY_MODEL = bytes.fromhex(
    "0808 3a1d 120167 5a0b0a017812060a0408011200 620b0a017812060a0408011200 42021011"
)


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


class _Entries(dict[str, str]):
    def __missing__(self, key: str) -> str:
        raise InputError(f"the options have no entry '{key}'")


@dataclass
class AddedOptions:
    """What the `add_` methods of SessionOptions say about the model."""

    initializers: dict[str, Any] = field(default_factory=dict)
    sizes_by_name: dict[str, int] = field(default_factory=dict)
    sizes_by_denotation: dict[str, int] = field(default_factory=dict)  # in lower case


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Stands in for onnxruntime's. Of the attributes, only the first has an effect."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    _entries: _Entries = field(default_factory=_Entries, init=False, repr=False)
    _added: AddedOptions = field(default_factory=AddedOptions, init=False, repr=False)
    _cancelled: bool = field(default=False, init=False, repr=False)

    def add_session_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_initializer(self, name: str, value: Any) -> None:
        self._added.initializers[name] = value

    def add_external_initializers(self, names: Sequence[str], values: Sequence[Any]) -> None:
        if len(names) != len(values):
            raise InputError(f"{len(names)} names need as many values, not {len(values)}")
        self._added.initializers.update(zip(names, values, strict=True))

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._added.sizes_by_name[name] = size

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        self._added.sizes_by_denotation[denotation.lower()] = size

    def set_load_cancellation_flag(self, value: bool) -> None:
        """Any thread may set it, to stop the sessions that are being made with these options."""
        self._cancelled = value

    def register_custom_ops_library(self, path: str) -> None:
        """Always refuses."""
        raise InputError("custom operators need onnxruntime, with dynagraph as its provider")


@dataclass
class RunOptions:
    """Stands in for onnxruntime's. Any thread may set `terminate`, to stop its runs."""

    terminate: bool = False
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    only_execute_path_to_fetches: bool = False
    _entries: _Entries = field(default_factory=_Entries, init=False, repr=False)

    def add_run_config_entry(self, key: str, value: str) -> None:
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: DYNAGRAPH_LOG_LEVEL chooses what is logged."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has nothing to do: libraries are found, in pip's wheels too, when they are first needed."""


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
    return onnxruntime.InferenceSession(EMPTY_MODEL, options, ["CPUExecutionProvider"])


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
