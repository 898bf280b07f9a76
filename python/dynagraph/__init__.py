"""Runs ONNX models whose shapes depend on their data, on GPUs and on the host."""

from . import _core
from ._arguments import (
    allocate_gpu,
    argument,
    argument_from_pointer,
    create_argument,
    fill_argument,
    from_gpu,
    generate_argument,
    get_target,
    gpu_sync,
    to_gpu,
)
from ._core import (
    DeviceError,
    Error,
    InputError,
    InternalError,
    ModelError,
    RunError,
    StoppedError,
    get_onnx_operators,
    shape,
    target,
)
from ._io_binding import IOBinding
from ._ort_value import OrtValue
from ._programs import (
    load,
    load_buffer,
    parse_onnx,
    parse_onnx_buffer,
    program,
    quantize_bf16,
    quantize_fp8,
    quantize_fp16,
    quantize_int8,
    save,
    save_buffer,
)
from ._providers import get_all_providers, get_available_providers, get_device
from ._session import InferenceSession, NodeArg
from ._session_options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    preload_dlls,
    set_default_logger_severity,
)
from ._stopping import stop_scope

__version__ = _core.version()

__all__ = [
    "DeviceError",
    "Error",
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "InputError",
    "InternalError",
    "ModelError",
    "NodeArg",
    "OrtValue",
    "RunError",
    "RunOptions",
    "SessionOptions",
    "StoppedError",
    "allocate_gpu",
    "argument",
    "argument_from_pointer",
    "create_argument",
    "fill_argument",
    "from_gpu",
    "generate_argument",
    "get_all_providers",
    "get_available_providers",
    "get_device",
    "get_onnx_operators",
    "get_target",
    "gpu_sync",
    "load",
    "load_buffer",
    "parse_onnx",
    "parse_onnx_buffer",
    "preload_dlls",
    "program",
    "quantize_bf16",
    "quantize_fp8",
    "quantize_fp16",
    "quantize_int8",
    "save",
    "save_buffer",
    "set_default_logger_severity",
    "shape",
    "stop_scope",
    "target",
    "to_gpu",
]
