"""Values as stored bytes. Arrays go in from their own buffers, and come back as views of the hit.

A plain pickle starts with 0x80. A framed one is a header, the size of each part, and the parts,
each aligned: the conditions, the pickle, and its buffers.
"""

import copyreg
import pickle
import struct
import sys
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from . import _conditions, _native

_HEADER = struct.Struct("<4sI")
_MAGIC = b"SKL1"
_ALIGNMENT = 64
_SMALLEST_SHARED_BUFFER = 4096
_PROTOCOL = 5

Packed = bytes | int | list[Any]


def _retyped(array: Any, dtype: Any) -> Any:
    return array.view(dtype)


def _reduce_array(array: Any) -> Any:
    """numpy itself copies dates, and arrays with gaps, into the pickle."""
    if array.nbytes < _SMALLEST_SHARED_BUFFER or array.dtype.hasobject:
        return array.__reduce_ex__(_PROTOCOL)
    if array.dtype.kind in "Mm":
        return _retyped, (array.view("i8"), array.dtype)
    return (array if array.flags.forc else array.copy("K")).__reduce_ex__(_PROTOCOL)


def _dump(value: object) -> tuple[list[Any], list[memoryview]]:
    chunks: list[Any] = []
    buffers: list[memoryview] = []

    def stays_inside(buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if view.nbytes >= _SMALLEST_SHARED_BUFFER:
            buffers.append(view)
        return view.nbytes < _SMALLEST_SHARED_BUFFER

    file: Any = SimpleNamespace(write=chunks.append)
    pickler = pickle.Pickler(file, _PROTOCOL, buffer_callback=stays_inside)
    if array_type := getattr(sys.modules.get("numpy"), "ndarray", None):
        pickler.dispatch_table = {**copyreg.dispatch_table, array_type: _reduce_array}
    pickler.dump(value)
    return chunks, buffers


def _frame(groups: list[list[Any]]) -> list[Any]:
    sizes = [sum(memoryview(part).nbytes for part in group) for group in groups]
    parts = [_HEADER.pack(_MAGIC, len(sizes)) + struct.pack(f"<{len(sizes)}Q", *sizes)]
    last = len(parts[0])
    for group, size in zip(groups, sizes):
        parts += bytes(-last % _ALIGNMENT), *group
        last = size
    return parts


def _pack(request: _native.Request, value: object, conditions: bytes = b"") -> Packed | None:
    """None, with a warning in the request, if the value cannot be stored."""
    if type(value) is bytes and not conditions:
        return value
    if type(value) is int and -2**63 <= value < 2**63 and not conditions:
        return value
    try:
        chunks, buffers = _dump(value)
    except Exception as error:
        hint = "; await afetch() for a coroutine" if hasattr(value, "__await__") else ""
        request.warning = f"cannot pickle the value: {error}{hint}"
        return None
    if not buffers and not conditions:
        return chunks
    return _frame([[conditions], chunks, *([buffer] for buffer in buffers)])


pack = _native.Tap(_pack)


def _parts(view: memoryview) -> Iterator[memoryview]:
    magic, count = _HEADER.unpack_from(view)
    end = _HEADER.size + 8 * count
    if magic != _MAGIC or end > len(view):
        raise ValueError("the value is not a pickle")
    for size in struct.unpack_from(f"<{count}Q", view, _HEADER.size):
        start = end + -end % _ALIGNMENT
        end = start + size
        if end > len(view):
            raise ValueError("the value is cut short")
        yield view[start:end]


def unpack(request: _native.Request, memory: Any) -> Any:
    view = memoryview(memory)
    if view[:1] == b"\x80":
        return pickle.loads(view)
    conditions, stream, *buffers = _parts(view)
    if conditions:
        _conditions.check(request, conditions)
    return pickle.loads(stream, buffers=buffers)
