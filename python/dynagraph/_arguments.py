"""Tensors: from and to NumPy, and through DLPack from and to anything else."""

from typing import Any

import numpy
from numpy.typing import DTypeLike, NDArray

from . import _core
from ._core import InputError, shape, target

# DLPack's kinds of device. The simulator's memory is of a kind that nobody else knows.
_CPU, _CUDA, _ROCM, _OTHER = 1, 2, 10, 12
_HOST_KINDS = (_CPU, 3, 11)  # with pinned memory
_BACKEND_KINDS = {"cuda": _CUDA, "hip": _ROCM, "sim": _OTHER}
_MANAGED = 13  # CUDA's, which any of its GPUs can read
_HOST = (_CPU, 0)

Device = tuple[int, int]


def get_target(name: str = "auto") -> target:
    """Takes auto, gpu, gpu:1, gpu:gfx90a, cpu, ref, sim or sim:gfx1030."""
    return target(name)


def device_of(where: target) -> Device:
    return _BACKEND_KINDS.get(where.backend, _CPU), where.ordinal


def _from_bits(type_string: str, bits: NDArray[Any]) -> "argument":
    """A copy of an array that has the type's own dtype or, for bf16, uint16. Pickles name this."""
    copy = _core.argument.zeros(shape(type_string, bits.shape))
    copy.view()[...] = bits
    return argument(copy)


def _from_numpy(value: Any) -> _core.argument:
    array = numpy.asarray(value)
    if not array.dtype.isnative or any(s < 0 or s % array.itemsize for s in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.name == "bfloat16":
        return _from_bits("bf16_type", array.view(numpy.uint16))._handle
    if array.dtype.kind not in "biuf":
        raise InputError(f"an array of {array.dtype} cannot be an argument")
    return _core.argument.from_array(array)


class argument:
    """A tensor in host or device memory.

    It shares the memory of a NumPy array or of anything with `__dlpack__`, such as a PyTorch or
    CuPy tensor. `stream` is made to wait for the work that produces a device tensor.
    """

    def __init__(self, value: Any, stream: int = 0) -> None:
        self._target: target | None = None
        self._device = _HOST
        if isinstance(value, argument):
            vars(self).update(vars(value))
        elif isinstance(value, _core.argument):
            self._handle = value
        elif isinstance(value, numpy.ndarray) or not hasattr(value, "__dlpack__"):
            self._handle = _from_numpy(value)
        else:
            self._handle = _core.argument.from_array(self._take_capsule(value, stream))

    def _take_capsule(self, tensor: Any, stream: int) -> object:
        if getattr(tensor, "requires_grad", False):
            tensor = tensor.detach()
        kind, number = tensor.__dlpack_device__()
        if kind in _HOST_KINDS:
            return tensor.__dlpack__()
        self._device = (int(kind), number)
        # DLPack calls CUDA's default stream 1, and ROCm's 0.
        return tensor.__dlpack__(stream=stream or int(kind != _ROCM))

    @classmethod
    def _on(cls, where: target, handle: _core.argument) -> "argument":
        made = cls(handle)
        made._target = where
        if handle.on_device():
            made._device = device_of(where)
        return made

    def _for(self, where: target) -> _core.argument:
        """The tensor, if that target can read it."""
        wanted = device_of(where)
        if self._device not in (_HOST, wanted) and (self._device[0], wanted[0]) != (
            _MANAGED,
            _CUDA,
        ):
            raise InputError(f"a tensor on DLPack's device {self._device} is of no use to {where}")
        return self._handle

    def get_shape(self) -> shape:
        return self._handle.get_shape()

    def data_ptr(self) -> int:
        return self._handle.data_ptr()

    def on_device(self) -> bool:
        return self._handle.on_device()

    def numpy(self) -> NDArray[Any]:
        """A view of host memory, or a copy of device memory. bf16 is widened to float32."""
        host = from_gpu(self) if self.on_device() else self
        view = host._handle.view()
        if self.get_shape().type_string() == "bf16_type":
            return numpy.asarray(view.astype(numpy.uint32) << 16, numpy.uint32).view(numpy.float32)
        return view

    def tolist(self) -> list[Any]:
        """Flat, in row-major order."""
        return list(self.numpy().ravel().tolist())

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        array = numpy.asarray(self.numpy(), dtype)
        return array.copy() if copy else array

    def __buffer__(self, flags: int) -> memoryview:
        return self.numpy().data

    def __dlpack_device__(self) -> Device:
        return self._device

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Device | None = None,
        copy: bool | None = None,
    ) -> object:
        # Its contents are complete, so no stream has to wait.
        if copy or dl_device not in (None, self._device):
            raise BufferError("an argument is exported only where it lies, with no copy")
        return self._handle.capsule(*self._device)

    def __reduce__(self) -> tuple[Any, ...]:
        host = from_gpu(self) if self.on_device() else self
        return _from_bits, (self.get_shape().type_string(), host._handle.view())

    def __repr__(self) -> str:
        return f"argument({self.get_shape()}{', on the device' if self.on_device() else ''})"


def argument_from_pointer(shape: shape, address: int) -> argument:
    """Borrows host or device memory; a GPU program asks its driver which it is."""
    return argument(_core.argument.from_pointer(shape, address, None))


def generate_argument(s: shape, seed: int = 0) -> argument:
    """Floats in [-1, 1), and integers 0 or 1."""
    return argument(_core.argument.generate(s, seed))


def _bf16_bits(value: float) -> int:
    """Rounds to nearest, ties to even."""
    bits = int(numpy.float32(value).view(numpy.uint32))
    return (bits + 0x7FFF + (bits >> 16 & 1)) >> 16


def fill_argument(s: shape, value: float) -> argument:
    filled = _core.argument.zeros(s)
    filled.view()[...] = _bf16_bits(value) if s.type_string() == "bf16_type" else value
    return argument(filled)


def to_gpu(arg: Any, t: target | None = None) -> argument:
    """A copy in the memory of `t`, which is the first GPU by default."""
    where = t or get_target("gpu")
    return argument._on(where, _core.to_device(where, argument(arg)._for(where)))


def from_gpu(arg: Any) -> argument:
    value = argument(arg)
    where = value._target or get_target(f"gpu:{value._device[1]}")
    return argument(_core.to_host(where, value._for(where)))


def allocate_gpu(s: shape, t: target | None = None) -> argument:
    """Filled with zeros."""
    return to_gpu(_core.argument.zeros(s), t)


def gpu_sync() -> None:
    """Has nothing to do: the results of `run_async` wait at their first use."""
