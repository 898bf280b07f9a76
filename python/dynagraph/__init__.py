"""Runs ONNX models whose shapes depend on their data, on GPUs and on the host."""

from . import _core
from ._arguments import (
    allocate_gpu,
    argument,
    argument_from_pointer,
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
from ._programs import (
    load,
    load_buffer,
    parse_onnx,
    parse_onnx_buffer,
    program,
    quantize_bf16,
    quantize_fp16,
    quantize_int8,
    save,
    save_buffer,
)
from ._session import InferenceSession
from ._session_options import RunOptions
from ._stopping import stop_scope

__version__ = _core.version()

__all__ = [
    "DeviceError",
    "Error",
    "InferenceSession",
    "InputError",
    "InternalError",
    "ModelError",
    "RunError",
    "RunOptions",
    "StoppedError",
    "allocate_gpu",
    "argument",
    "argument_from_pointer",
    "fill_argument",
    "from_gpu",
    "generate_argument",
    "get_onnx_operators",
    "get_target",
    "gpu_sync",
    "load",
    "load_buffer",
    "parse_onnx",
    "parse_onnx_buffer",
    "program",
    "quantize_bf16",
    "quantize_fp16",
    "quantize_int8",
    "save",
    "save_buffer",
    "shape",
    "stop_scope",
    "target",
    "to_gpu",
]
