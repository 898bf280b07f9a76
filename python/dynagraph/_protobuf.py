"""As much of protobuf's wire format as a session needs; the onnx package need not be installed."""

from collections.abc import Iterator

_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def field(number: int, value: int | str | bytes) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3 | _VARINT) + _varint(value)
    contents = value.encode() if isinstance(value, str) else value
    return _varint(number << 3 | _BYTES) + _varint(len(contents)) + contents


def _read_varint(message: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    while message[at] & 128:
        value |= (message[at] & 127) << shift
        at, shift = at + 1, shift + 7
    return value | message[at] << shift, at + 1


def parts(message: memoryview, number: int, *deeper: int) -> Iterator[memoryview]:
    """The messages or strings at that path of field numbers, in a message known to be valid."""
    at = 0
    while at < len(message):
        tag, at = _read_varint(message, at)
        if tag & 7 == _VARINT:
            _, at = _read_varint(message, at)
        elif tag & 7 == _BYTES:
            size, start = _read_varint(message, at)
            at = start + size
            if tag >> 3 == number:
                yield from parts(message[start:at], *deeper) if deeper else [message[start:at]]
        else:
            at += _FIXED_SIZES.get(tag & 7, 0)


def text(message: memoryview, number: int) -> str:
    return str(next(parts(message, number), b""), errors="replace")
