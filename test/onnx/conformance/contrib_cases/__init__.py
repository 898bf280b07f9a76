"""Cases for the operators of onnxruntime and TensorRT, and for the narrow element types."""

from . import attention, layers, packed, plugins, refusals

CASES = {
    name: case
    for family in (attention, layers, packed, plugins, refusals)
    for name, case in family.cases().items()
}
