"""Reads a Paddle program's outline, and adds outputs to it: in the old IR, or in the new one."""

import json
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Any

from perfkit.errors import PerfkitError
from perfkit.shipped.arrays import UNNAMED, InputType
from perfkit.shipped.outline import Op, Outline
from perfkit.shipped.sources import model_file, weights_file

# The numbers of Paddle's `VarType.Type`.
DTYPES = {"bool": 0, "int16": 1, "int32": 2, "int64": 3, "float16": 4, "float32": 5, "float64": 6}
DTYPES |= {"uint8": 20, "int8": 21, "bfloat16": 22}
TENSOR, FEED, FETCH = 7, 9, 10
MAIN_SLOTS = ("Out", "Output", "Y")


def protobuf() -> Any:
    return import_module("paddle.base.proto.framework_pb2")


def tensor_of(variable: Any) -> Any:
    """The field was `lod_tensor` before it was `dense_tensor`; its number stayed."""
    return getattr(variable.type, variable.type.DESCRIPTOR.fields_by_number[3].name).tensor


def is_json(path: Path) -> bool:
    return path.suffix.lower() == ".json"


def read_outline(spec: str) -> Outline:
    path = model_file(spec)
    files = [path, weights_file(path, ".pdiparams")]
    malformed = import_module("google.protobuf.message").DecodeError
    try:
        inputs, ops = (_json_outline if is_json(path) else _protobuf_outline)(path.read_bytes())
    except (LookupError, TypeError, ValueError, malformed):
        inputs, ops = {}, []
    if not any(op.type == "fetch" for op in ops):
        raise PerfkitError(
            f"{path} is cut off, or is no Paddle inference model; save it with paddle.jit.save"
        )
    return Outline(inputs, ops, files)


def with_outputs(path: Path, values: Iterable[str]) -> bytes:
    return (_json_fetching if is_json(path) else _protobuf_fetching)(path.read_bytes(), values)


def smallest_program() -> bytes:
    """Return a program of one relu, on which Paddle can show which passes it has."""
    program = protobuf().ProgramDesc()
    block = program.blocks.add(idx=0, parent_idx=-1)
    for name, kind in (("feed", FEED), ("fetch", FETCH), ("x", TENSOR), ("y", TENSOR)):
        variable = block.vars.add(name=name, persistable=kind != TENSOR)
        variable.type.type = kind
        if kind == TENSOR:
            tensor_of(variable).data_type = DTYPES["float32"]
            tensor_of(variable).dims.append(1)
    _append(block, "feed", "feed", "x", col=0)
    _append(block, "relu", "x", "y")
    _append(block, "fetch", "y", "fetch", col=0)
    return bytes(program.SerializeToString())


def _input_type(sizes: Iterable[int], dtype: str) -> InputType:
    return InputType(tuple(size if size >= 0 else UNNAMED for size in sizes), dtype)


def _protobuf_outline(content: bytes) -> tuple[dict[str, InputType], list[Op]]:
    block = protobuf().ProgramDesc.FromString(content).blocks[0]
    variables = {variable.name: variable for variable in block.vars}
    dtypes = {number: name for name, number in DTYPES.items()}
    inputs, ops = {}, []
    for op in block.ops:
        # An op's main result comes first, and NMS's boxes come before its scores.
        given = sorted(op.inputs, key=lambda slot: slot.parameter not in ("BBoxes", "Scores"))
        made = sorted(op.outputs, key=lambda slot: slot.parameter not in MAIN_SLOTS)
        operands, results = (
            tuple(v for s in slots for v in s.arguments) for slots in (given, made)
        )
        if op.type == "feed":
            tensor = tensor_of(variables[results[0]])
            inputs[results[0]] = _input_type(tensor.dims, dtypes[tensor.data_type])
        elif results:
            floats = {attr.name: attr.f for attr in op.attrs if attr.HasField("f")}
            ops.append(Op(results[0], op.type, operands, results, floats))
    return inputs, ops


def _protobuf_fetching(content: bytes, values: Iterable[str]) -> bytes:
    program = protobuf().ProgramDesc.FromString(content)
    block = program.blocks[0]
    fetches = [op for op in block.ops if op.type == "fetch"]
    fetched = {op.inputs[0].arguments[0] for op in fetches}
    for column, value in enumerate((v for v in values if v not in fetched), len(fetches)):
        _append(block, "fetch", value, fetches[0].outputs[0].arguments[0], col=column)
    return bytes(program.SerializeToString())


def _append(block: Any, op_type: str, operand: str, result: str, **integers: int) -> None:
    op = block.ops.add(type=op_type)
    op.inputs.add(parameter="X", arguments=[operand])
    op.outputs.add(parameter="Out", arguments=[result])
    for name, number in integers.items():
        op.attrs.add(name=name, type="INT", i=number)


def _json_ops(document: Any) -> list[Any]:
    ops: list[Any] = document["program"]["regions"][0]["blocks"][0]["ops"]
    return ops


def _results(op: Any) -> list[Any]:
    return op["O"] if isinstance(op["O"], list) else [op["O"]]


def _json_outline(content: bytes) -> tuple[dict[str, InputType], list[Op]]:
    """A value is called by its number, unless it is an input or an output."""
    inputs, names, listed = {}, {0: ""}, []
    for op in _json_ops(json.loads(content)):
        if (kind := op["#"].rpartition(".")[2]) == "p":  # A parameter.
            continue
        attrs = {each["N"]: each["AT"].get("D") for each in op["A"]}
        if kind == "data":
            inputs[attrs["name"]] = _input_type(attrs["shape"], attrs["dtype"])
        if kind in ("data", "fetch"):
            names.setdefault(op["O" if kind == "data" else "I"][0]["%"], attrs["name"])
        if kind != "data" and _results(op):
            listed.append((kind, op["I"], _results(op), attrs))

    def named(values: list[Any]) -> tuple[str, ...]:
        return tuple(names.get(each["%"], f"%{each['%']}") for each in values)

    return inputs, [
        Op(named(made)[0], kind, named(given), named(made), attrs)
        for kind, given, made, attrs in listed
    ]


def _json_fetching(content: bytes, values: Iterable[str]) -> bytes:
    document = json.loads(content)
    ops = _json_ops(document)
    results = {f"%{result['%']}": result for op in ops for result in _results(op)}
    fetches = [op for op in ops if op["#"].endswith(".fetch")]
    # Values inside branches have numbers too, and no program has as many values as bytes.
    for column, value in enumerate((v for v in values if v in results), len(fetches)):
        attributes = [
            {"N": "name", "AT": {"#": "0.a_str", "D": value}},
            {"N": "col", "AT": {"#": "0.a_i32", "D": column}},
        ]
        ends = {
            "I": [{"%": results[value]["%"]}],
            "O": [results[value] | {"%": len(content) + column}],
        }
        ops.append(fetches[0] | ends | {"A": attributes})
    return json.dumps(document).encode()
