"""onnxruntime's free dimension overrides, which fix sizes by their names or their denotations."""

import mmap
import os
from typing import NamedTuple

from ._core import InputError
from ._programs import Path, Size, program
from ._protobuf import parts, text
from ._session_options import AddedOptions


class Dimension(NamedTuple):
    name: str
    denotation: str  # in lower case


InputDimensions = dict[str, list[Dimension]]


def read_dimensions(model: Path | bytes) -> InputDimensions:
    """Of the tensor inputs of a model that has been parsed; a program keeps no denotations."""
    if isinstance(model, bytes):
        contents = memoryview(model)
    elif os.path.isfile(model):
        with open(model, "rb") as file:
            contents = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
    else:  # a pipe
        return {}
    graph_input, type_tensor_shape_dim = (7, 11), (2, 1, 2, 1)
    return {
        text(value, 1): [
            Dimension(text(size, 2), text(size, 3).lower())
            for size in parts(value, *type_tensor_shape_dim)
        ]
        for value in parts(contents, *graph_input)
    }


def overridden_inputs(
    model: program, dimensions: InputDimensions, added: AddedOptions
) -> dict[str, list[Size]]:
    """All the sizes of each input of which one is overridden."""
    inputs: dict[str, list[Size]] = {}
    for name, layout in model.get_parameter_shapes().items():
        for axis, dimension in enumerate(dimensions.get(name, ())):
            declared = layout.dyn_dims()[axis]
            by_name = added.sizes_by_name.get(dimension.name)
            size = added.sizes_by_denotation.get(dimension.denotation, by_name)
            if size is None:
                continue
            other = declared.min if declared.is_fixed() else by_name
            if other not in (None, size):
                raise InputError(f"dimension {axis} of input '{name}' is both {other} and {size}")
            inputs.setdefault(name, list(layout.dyn_dims()))[axis] = size
    return inputs
