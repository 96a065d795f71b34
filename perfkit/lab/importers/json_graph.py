"""Reads the JSON graph format."""

import math
import zlib
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from perfkit.errors import PerfkitError
from perfkit.json_text import parse_json
from perfkit.lab.ir.builder import GraphBuilder, check_limits
from perfkit.lab.ir.graph import Array, Graph, GraphError
from perfkit.lab.ir.tensor_type import DType, Shapes, TensorType

MAX_FILE_BYTES = 512 * 2**20
MAX_WEIGHT_BYTES = 4 * 2**30


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _Input(_Strict):
    shape: tuple[NonNegativeInt, ...]
    dtype: DType = "float32"


class _Weight(_Input):
    values: Any = None


class _Op(_Strict):
    name: str
    op: str
    inputs: list[str]
    attrs: dict[str, Any] = {}


class _GraphDocument(_Strict):
    version: Literal[1] = 1
    inputs: dict[str, _Input] = {}
    weights: dict[str, _Weight] = {}
    ops: list[_Op]
    outputs: list[str] | dict[str, str]


def load_json_graph(path: Path, shapes: Shapes) -> Graph:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise PerfkitError(f"{path} is over {MAX_FILE_BYTES // 2**20} MiB; save it as ONNX instead")
    try:
        return graph_from_json(parse_json(path.read_bytes()), shapes)
    except (ValueError, RecursionError) as error:
        raise PerfkitError(
            f"{path} is not valid JSON ({error}); mend it there, or copy it again if it is cut off"
        ) from None
    except GraphError as error:
        raise PerfkitError(f"{path}: {error}") from None


def graph_from_json(data: Any, shapes: Shapes | None = None) -> Graph:
    """`shapes` overrides the shapes of the inputs that it names."""
    try:
        document = _GraphDocument.model_validate(data)
    except ValidationError as error:
        raise GraphError(_describe(error, data)) from None
    _check_names(document)
    builder = GraphBuilder()
    for name, given in document.inputs.items():
        builder.input(name, (shapes or {}).get(name, given.shape), given.dtype)
    weights = document.weights
    if sum(TensorType(w.shape, w.dtype).nbytes for w in weights.values()) > MAX_WEIGHT_BYTES:
        raise GraphError(f"its weights exceed {MAX_WEIGHT_BYTES // 2**30} GiB; use smaller shapes")
    variances = {name for op in document.ops if op.op == "batch_norm" for name in op.inputs[4:]}
    for name, weight in weights.items():
        builder.weight(name, _values(name, weight, positive=name in variances), weight.dtype)
    for op in _in_execution_order(document.ops):
        if op.op == "aten":
            raise GraphError(f"node {op.name!r}: a file may not call ATen; use module:callable")
        builder.add_node(op.op, op.name, [_result(v, builder) for v in op.inputs], op.attrs)
    outputs = document.outputs
    named = outputs if isinstance(outputs, dict) else {value: value for value in outputs}
    return builder.finish({name: _result(value, builder) for name, value in named.items()})


def _result(reference: str, builder: GraphBuilder) -> str:
    """`p` and `p:0` both mean the first result of the op p."""
    spellings = (reference, reference.removesuffix(":0"), f"{reference}:0")
    return next((value for value in spellings if value in builder.types), reference)


def _check_names(document: _GraphDocument) -> None:
    seen = set()
    for name in [*document.inputs, *document.weights, *(op.name for op in document.ops)]:
        if name in seen:
            raise GraphError(f"the name {name!r} is used twice; rename one of them")
        seen.add(name)
    for name in seen:
        op, _, index = name.rpartition(":")
        if op in seen and index.isdigit():
            raise GraphError(f"the name {name!r} reads as a result of {op!r}; rename it")


def _in_execution_order(ops: list[_Op]) -> list[_Op]:
    """Keep the order of the file, unless an op there comes before one that it reads."""
    position = {op.name: index for index, op in enumerate(ops)}
    needs = {}
    for index, op in enumerate(ops):
        producers = (name if name in position else name.rsplit(":", 1)[0] for name in op.inputs)
        needs[index] = [position[name] for name in producers if name in position]
    if all(earlier < index for index in needs for earlier in needs[index]):
        return ops
    try:
        return [ops[index] for index in TopologicalSorter(needs).static_order()]
    except CycleError as error:
        cycle = [repr(ops[index].name) for index in error.args[1]]
        path = " -> ".join(cycle if len(cycle) <= 10 else [*cycle[:8], "...", cycle[-1]])
        raise GraphError(f"node {cycle[0]} is in a cycle ({path}); break it") from None


def _values(name: str, weight: _Weight, positive: bool) -> Array:
    kind = TensorType(weight.shape, weight.dtype)
    check_limits(name, kind)
    if weight.values is None:
        return _seeded(name, kind, positive)
    try:
        values = np.array(weight.values, "float64" if kind.is_float else kind.array_dtype)
        if None in np.array(weight.values, object):
            raise ValueError("one of them is null")
        if kind.is_integer and not np.array_equal(values, weight.values):
            raise ValueError("they are not whole numbers")
        if values.ndim > 1 and values.shape != kind.shape:
            raise ValueError(f"they have the shape {list(values.shape)}")
        return values.reshape(kind.shape)
    except (ValueError, TypeError, OverflowError) as error:
        raise GraphError(f"the values of the weight {name!r} are not a {kind}: {error}") from None


def _seeded(name: str, kind: TensorType, positive: bool) -> Array:
    """Fill a weight from a seed of its name, so that editing a file changes no other weight."""
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    if not (kind.is_float or kind.is_complex):
        return rng.integers(0, 2, kind.shape) if kind.dtype == "bool" else np.ones(kind.shape)
    values = rng.standard_normal(kind.shape, np.float32)
    if kind.is_complex:
        values = values + 1j * rng.standard_normal(kind.shape, np.float32)
    fan_in = max(math.prod(kind.shape[1:]), 1)
    return np.asarray(np.abs(values) + 0.5 if positive else values / math.sqrt(fan_in))


def _describe(error: ValidationError, data: Any) -> str:
    first = error.errors()[0]
    match first["loc"]:
        case () | ("ops",) if not (isinstance(data, dict) and "ops" in data):
            return "it has no ops; a JSON graph is an object with inputs, ops and outputs"
        case ("version",):
            version = first["input"]
            newer = isinstance(version, int) and version > 1
            remedy = "upgrade perfkit" if newer else 'write "version": 1'
            return f"its format is version {version!r:.40}, not 1; {remedy}"
        case ("ops", int(index), *rest) if isinstance(data["ops"][index], dict):
            where = [f"node {data['ops'][index].get('name') or index!r}", *rest]
        case (("inputs" | "weights") as group, name, *rest):
            where = [f"{str(group)[:-1]} {name!r}", *rest]
        case location:
            where = list(location[:1] if location[0] == "outputs" else location)
    return f"{', '.join(map(str, where))}: {first['msg']}"
