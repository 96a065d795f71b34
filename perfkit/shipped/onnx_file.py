"""Reads an ONNX file's outline straight from its bytes.

A project that ships on onnxruntime need not have the `onnx` package, and parsing the weights with
it would add to the peak memory that a suite measures. The numbers are the fields of onnx.proto.
"""

import mmap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import UNNAMED, InputType
from perfkit.shipped.outline import Op, Outline
from perfkit.shipped.sources import model_file

NOT_WHOLE = "it is cut off, or is no ONNX model; export or download it again"
_DTYPES = {1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64"}
_DTYPES |= {9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64"}
_VARINT, _BYTES = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}
Message = dict[int, list[Any]]


def read_outline(spec: str) -> Outline:
    path = model_file(spec)
    with path.open("rb") as stream:
        content = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
    try:
        model = _message(content)
        graph, _opsets = _message(*model[7]), model[8][0]
        weights = {_text(_message(tensor)[8]) for tensor in graph[5]}
        declared = {_text(value[1]): value for value in map(_message, graph[11])}
        inputs = {n: _input_type(n, value) for n, value in declared.items() if n not in weights}
        ops = [_op(_message(node)) for node in graph[1]]
        external = sorted(set(_external_files(graph)))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise PerfkitError(f"{path}: {NOT_WHOLE}") from None
    for name in external:
        if not (path.parent / name).is_file():
            raise PerfkitError(f"{path} lacks its external data; put {name} beside it")
    return Outline(inputs, ops, [path, *(path.parent / name for name in external)])


def with_outputs(content: bytes, values: Iterable[str]) -> bytes:
    """Protobuf merges a second graph into the first, so outputs can simply be appended."""
    graph = _message(*_message(memoryview(content))[7])
    outputs = {_text(_message(output)[1]) for output in graph[12]}
    added = (_field(12, _field(1, value.encode())) for value in values if value not in outputs)
    return content + _field(7, *added)


def smallest_model() -> bytes:
    """Return a model of one Relu, on which an engine can show which passes it has."""
    kind = _field(2, _field(1, b"\x08\x01"))
    node = _field(1, _field(1, b"x"), _field(2, b"y"), _field(4, b"Relu"))
    ends = _field(11, _field(1, b"x"), kind), _field(12, _field(1, b"y"), kind)
    return b"\x08\x07" + _field(7, node, _field(2, b"g"), *ends) + _field(8, b"\x10\x0d")


def _op(node: Message) -> Op:
    inputs, outputs = (tuple(_text([name]) for name in node[field]) for field in (1, 2))
    attributes = list(map(_message, node[5]))
    integers = {_text(each[1]): each[3][0] for each in attributes if each[3]}
    # A branch or a loop reads values of the graph around it, which are not among its operands.
    inner = (_op(_message(each)) for a in attributes for each in _message(*a[6])[1])
    inputs += tuple(value for op in inner for value in op.inputs)
    return Op(_text(node[3]) or outputs[0], _text(node[4]), inputs, outputs, integers)


def _input_type(name: str, value: Message) -> InputType:
    tensor = _message(*_message(*value[2])[1])
    if not tensor[1] or tensor[1][0] not in _DTYPES:
        raise PerfkitError(
            f"the input {name!r} is no tensor of numbers; export it with such inputs"
        )
    dimensions = tuple(
        size[1][0]
        if size[1] and size[1][0] < 2**63
        else " ".join(_text(size[2]).split()) or UNNAMED
        for size in map(_message, _message(*tensor[2])[1])
    )
    return InputType(dimensions if tensor[2] else None, _DTYPES[tensor[1][0]])


def _external_files(graph: Message) -> Iterator[str]:
    attributes = [_message(each) for node in graph[1] for each in _message(node)[5]]
    for tensor in [*graph[5], *(each for attribute in attributes for each in attribute[5])]:
        entries = map(_message, _message(tensor)[13])
        yield from (_text(entry[2]) for entry in entries if _text(entry[1]) == "location")
    for attribute in attributes:
        if attribute[6]:
            yield from _external_files(_message(*attribute[6]))


def _message(*parts: memoryview) -> Message:
    """Split a message into the values of each field: numbers, and views of bytes."""
    fields: Message = defaultdict(list)
    for data in parts:
        position = 0
        while position < len(data):
            key, position = _varint(data, position)
            if (kind := key & 7) == _VARINT:
                number, position = _varint(data, position)
                fields[key >> 3].append(number)
                continue
            size, start = (
                _varint(data, position) if kind == _BYTES else (_FIXED_SIZES[kind], position)
            )
            if (position := start + size) > len(data):
                raise ValueError("a field is cut off")
            fields[key >> 3].append(data[start:position])
    return fields


def _varint(data: memoryview, start: int) -> tuple[int, int]:
    number = 0
    for index in range(10):
        number |= (data[start + index] & 0x7F) << 7 * index
        if data[start + index] < 0x80:
            return number, start + index + 1
    raise ValueError("a number is too long")


def _text(values: list[memoryview]) -> str:
    return values[-1].tobytes().decode() if values else ""


def _field(number: int, *parts: bytes) -> bytes:
    size, prefix = sum(map(len, parts)), [number << 3 | _BYTES]
    while size >= 0x80:
        prefix.append(size & 0x7F | 0x80)
        size >>= 7
    return bytes([*prefix, size]) + b"".join(parts)
