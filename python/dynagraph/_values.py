"""What enters and leaves a model: a tensor, a list of them, or None for an empty optional."""

from collections.abc import Callable
from typing import Any

import numpy

from . import _core
from ._arguments import argument
from ._core import InputError, shape, target

Value = argument | list[argument] | None

_FLOAT_DTYPES = {"half_type": "f2", "bf16_type": "f4", "float_type": "f4", "double_type": "f8"}


def _from_numbers(numbers: Any, layout: shape) -> Any:
    """Python's numbers have no width, so they take the type of the input, where that is safe."""
    array = numpy.asarray(numbers)
    if array.dtype.kind not in "biuf":
        return array
    if dtype := _FLOAT_DTYPES.get(layout.type_string()):
        return array.astype(dtype)
    return array if array.size else array.astype(layout.type_string().removesuffix("_type"))


def _input_tensor(given: Any, port: _core.port | None, stream: int) -> argument:
    if port is not None and type(given) in (list, tuple, bool, int, float):
        given = _from_numbers(given, port.layout)
    return argument(given, stream)


def input_value(given: Any, port: _core.port | None, stream: int) -> Value:
    """A list is a sequence if the input is one, and otherwise a tensor's elements."""
    if given is None:
        return None
    if port is None or not port.is_sequence:
        return _input_tensor(given, port, stream)
    if not isinstance(given, list | tuple):
        raise InputError(f"input '{port.name}' is a sequence; give a list of tensors")
    return [_input_tensor(element, port, stream) for element in given]


def tensors_in(value: Value) -> list[argument]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def map_tensors(function: Callable[[argument], Any], value: Value) -> Any:
    if value is None:
        return None
    return list(map(function, value)) if isinstance(value, list) else function(value)


def handle_of(value: Value, where: target) -> _core.argument:
    if value is None:
        return _core.argument.none()
    if isinstance(value, list):
        return _core.argument.sequence([element._for(where) for element in value])
    return value._for(where)


def output_value(handle: _core.argument, where: target) -> Value:
    if handle.is_sequence():
        return [argument._on(where, element) for element in handle.get_sub_objects()]
    return None if handle.is_none() else argument._on(where, handle)
