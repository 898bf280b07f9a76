"""Tensors: from and to NumPy, and through DLPack from and to anything else."""

import os
from collections.abc import Callable, Sequence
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
_DLPACK_VERSION = (1, 0)

Device = tuple[int, int]
_Move = Callable[[target, _core.argument], _core.argument]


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


def _from_numpy(array: NDArray[Any]) -> _core.argument:
    if not array.dtype.isnative or any(s < 0 or s % array.itemsize for s in array.strides):
        array = array.astype(array.dtype.newbyteorder("="), order="C")
    if array.dtype.kind not in "biuf" and array.dtype.name == "bfloat16":
        return _from_bits("bf16_type", array.view(numpy.uint16))._handle
    if array.dtype.kind not in "biuf":
        raise InputError(f"an array of {array.dtype} cannot be an argument")
    return _core.argument.from_array(array)


class argument:
    """A tensor in host or device memory.

    It shares the memory of a NumPy array or of anything with `__dlpack__`, such as a PyTorch or
    CuPy tensor. `stream` is made to wait for the work that produces a device tensor. What is
    read-only stays so in every view.
    """

    def __init__(self, value: Any, stream: int = 0) -> None:
        self._target: target | None = None
        self._device = _HOST
        self._read_only = False
        # A pointer that may be into device memory, with no producer to order a stream after.
        self._unordered = False
        if isinstance(value, argument):
            vars(self).update(vars(value))
        elif isinstance(value, _core.argument):
            self._handle = value
        elif isinstance(value, numpy.ndarray) or not hasattr(value, "__dlpack__"):
            array = numpy.asarray(value)
            self._handle = _from_numpy(array)
            self._read_only = not array.flags.writeable
        else:
            capsule = self._take_capsule(value, stream)
            self._read_only = _core.is_read_only(capsule)
            self._handle = _core.argument.from_array(capsule)

    def _take_capsule(self, tensor: Any, stream: int) -> object:
        if getattr(tensor, "requires_grad", False):
            tensor = tensor.detach()
        kind, number = tensor.__dlpack_device__()
        order = {}
        if kind not in _HOST_KINDS:
            self._device = (int(kind), number)
            # DLPack calls CUDA's default stream 1, and ROCm's 0.
            order["stream"] = stream or int(kind != _ROCM)
        try:
            return tensor.__dlpack__(max_version=_DLPACK_VERSION, **order)
        except TypeError:  # as the protocol prescribes for a producer from before version 1
            return tensor.__dlpack__(**order)

    @classmethod
    def _at(cls, layout: shape, address: int, on_device: bool | None) -> "argument":
        made = cls(_core.argument.from_pointer(layout, address, on_device))
        made._unordered = on_device is not False
        return made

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

    def _moved(self, where: target, move: _Move) -> "argument":
        if self._unordered:
            where.synchronize()
        moved = argument._on(where, move(where, self._for(where)))
        # One that is already there is not copied.
        moved._read_only = self._read_only and moved.data_ptr() == self.data_ptr()
        return moved

    def _home(self) -> target:
        return self._target or get_target(f"gpu:{self._device[1]}")

    def _copy(self, device: Device) -> "argument":
        """A dense one on the host, or on the device where this lies."""
        if not self.on_device():
            return _from_bits(self.get_shape().type_string(), self._handle.view())
        if device == _HOST:
            return from_gpu(self)
        where = self._home()
        copy = allocate_gpu(self.get_shape(), where)
        _core.copy(where, self._handle, copy._handle)
        return copy

    def _on_host(self) -> "argument":
        return from_gpu(self) if self.on_device() else self

    @staticmethod
    def load(filename: str | os.PathLike[str]) -> "argument":
        """Reads an ONNX TensorProto, or NumPy's .npy."""
        return argument(_core.argument.load(os.fspath(filename)))

    def save(self, filename: str | os.PathLike[str]) -> None:
        """Writes an ONNX TensorProto."""
        self._on_host()._handle.save(os.fspath(filename))

    def get_shape(self) -> shape:
        return self._handle.get_shape()

    def data_ptr(self) -> int:
        return self._handle.data_ptr()

    def on_device(self) -> bool:
        return self._handle.on_device()

    def numpy(self) -> NDArray[Any]:
        """A view of host memory, or a copy of device memory. bf16 is widened to float32."""
        host = self._on_host()
        view = host._handle.view(host._read_only)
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
        device = dl_device or self._device
        if device not in (self._device, _HOST):
            raise BufferError("an argument is exported only where it lies, or to the host")
        # A capsule with no version cannot say that it is read-only.
        unprotected = self._read_only and (max_version is None or max_version[0] < 1)
        if not (copy or unprotected or device != self._device):
            return self._handle.capsule(device, max_version, self._read_only, copied=False)
        if copy is False:
            cause = "is read-only" if device == self._device else "lies on the device"
            raise BufferError(f"the argument {cause}, so this consumer can have only a copy")
        return self._copy(device)._handle.capsule(device, max_version, read_only=False, copied=True)

    def __reduce__(self) -> tuple[Any, ...]:
        return _from_bits, (self.get_shape().type_string(), self._on_host()._handle.view())

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, argument):
            return NotImplemented
        return self._on_host()._handle.equals(other._on_host()._handle)

    # Its elements may change, so as a key it stands for itself alone.
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"argument({self.get_shape()}{', on the device' if self.on_device() else ''})"


def argument_from_pointer(shape: shape, address: int) -> argument:
    """Borrows host or device memory; a GPU program asks its driver which it is."""
    return argument._at(shape, address, None)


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


def create_argument(s: shape, values: Sequence[float]) -> argument:
    """From its elements in row-major order."""
    if len(values) != s.elements():
        raise InputError(f"{s} has {s.elements()} elements, not {len(values)}")
    made = _core.argument.zeros(s)
    bits = list(map(_bf16_bits, values)) if s.type_string() == "bf16_type" else values
    made.view()[...] = numpy.array(bits, made.view().dtype).reshape(s.lens())
    return argument(made)


def to_gpu(arg: Any, t: target | None = None) -> argument:
    """A copy in the memory of `t`, which is the first GPU by default."""
    return argument(arg)._moved(t or get_target("gpu"), _core.to_device)


def from_gpu(arg: Any) -> argument:
    value = argument(arg)
    return value._moved(value._home(), _core.to_host)


def allocate_gpu(s: shape, t: target | None = None) -> argument:
    """Filled with zeros."""
    return to_gpu(_core.argument.zeros(s), t)


def gpu_sync() -> None:
    """Waits for all work, on any stream, on every GPU that a target has been made for."""
    _core.gpu_sync()
