"""onnxruntime's OrtValue, and its names for types and devices."""

from collections.abc import Sequence
from typing import Any

import numpy

from . import _core
from ._arguments import allocate_gpu, argument, get_target, to_gpu
from ._core import InputError, shape
from ._values import Value, map_tensors

# In the order of ONNX's codes for them.
_TYPES = "- float uint8 int8 uint16 int16 int32 int64 - bool half double uint32 uint64 - - bf16"
ONNX_CODES = {f"{stem}_type": code for code, stem in enumerate(_TYPES.split()) if stem != "-"}
# Element types have the same stem in ONNX, NumPy and here, but for these.
_ONNX_TYPES = {"half": "float16", "bf16": "bfloat16"}
_NUMPY_TYPES = {"float16": "half", "bfloat16": "bf16", "float32": "float", "float64": "double"}
# onnxruntime calls AMD's GPUs "cuda" too.
_GPU_NAMES = ("cuda", "gpu", "rocm", "migraphx")


def onnx_type_name(layout: shape) -> str:
    stem = layout.type_string().removesuffix("_type")
    return f"tensor({_ONNX_TYPES.get(stem, stem)})"


def _layout(element_type: Any, sizes: Sequence[int]) -> shape:
    """The type is NumPy's, or ONNX's code."""
    if not isinstance(element_type, int):
        name = numpy.dtype(element_type).name
        return shape(_NUMPY_TYPES.get(name, name), list(sizes))
    for name, code in ONNX_CODES.items():
        if code == element_type:
            return shape(name, list(sizes))
    raise InputError(f"ONNX's type {element_type} is not an element type that dynagraph has")


def _gpu(device_type: str, device_id: int) -> _core.target:
    if device_type.lower() not in _GPU_NAMES:
        raise InputError(f"there is no device '{device_type}'; there are cpu and cuda")
    return get_target(f"gpu:{device_id}")


def borrow(device_type: str, element_type: Any, sizes: Sequence[int], address: int) -> argument:
    return argument._at(_layout(element_type, sizes), address, device_type != "cpu")


def writable(value: argument) -> argument:
    if value._read_only:
        raise InputError("the tensor is read-only")
    return value


class OrtValue(argument):
    """A tensor in host or device memory: an argument, with onnxruntime's members."""

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Any, /, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        """On the host, it shares the array's memory."""
        if device_type == "cpu":
            return cls(numpy_obj)
        return cls(to_gpu(numpy_obj, _gpu(device_type, device_id)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        layout = _layout(element_type, shape)
        if device_type == "cpu":
            return cls(_core.argument.zeros(layout))
        return cls(allocate_gpu(layout, _gpu(device_type, device_id)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> "OrtValue":
        return cls(data)

    def shape(self) -> list[int]:
        return self.get_shape().lens()

    def data_type(self) -> str:
        return onnx_type_name(self.get_shape())

    def element_type(self) -> int:
        return ONNX_CODES[self.get_shape().type_string()]

    def tensor_size_in_bytes(self) -> int:
        return self.get_shape().bytes()

    def device_name(self) -> str:
        return "cuda" if self.on_device() else "cpu"

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_tensor_sequence(self) -> bool:
        return False

    def is_sparse_tensor(self) -> bool:
        return False

    def update_inplace(self, data: Any) -> None:
        """Copies in an array or OrtValue of the same type and shape."""
        source = argument(as_input(data))
        on_device = [value for value in (writable(self), source) if value.on_device()]
        where = on_device[0]._home() if on_device else get_target("ref")
        where.synchronize()
        _core.copy(where, source._for(where), self._handle)


def as_ort_values(value: Value) -> Any:
    return map_tensors(OrtValue, value)


def as_input(value: Any) -> Any:
    """Borrows onnxruntime's own OrtValues, to which not every build of it gives DLPack."""
    if isinstance(value, list) and value and hasattr(value[0], "device_name"):
        return list(map(as_input, value))
    if isinstance(value, argument) or not hasattr(value, "device_name"):
        return value
    return borrow(value.device_name(), value.element_type(), value.shape(), value.data_ptr())
