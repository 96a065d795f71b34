"""A graph as a Paddle inference model: a static program and its parameters, both as bytes.

The program is written as Paddle's own protobuf, which every release from 2.6 on loads. That needs
none of Paddle's Python front end, whose static mode is a setting of the whole process.
"""

import struct
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from perfkit.lab.exporters.decomposition import (
    COMMON_EXPANSIONS,
    Decomposed,
    Decomposer,
    Expansion,
    decompose,
    refuse_unsupported,
    swish_as_product,
    unsupported_ops,
    without_epilogue,
)
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.inference import image_sizes
from perfkit.lab.ir.tensor_type import TensorType
from perfkit.shipped.paddle_file import DTYPES, FEED, FETCH, TENSOR, protobuf, tensor_of

_FLOAT_LIMIT = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class PaddleModel:
    """`variables` gives Paddle's name for each value of `source`, the graph that was written."""

    program: bytes
    parameters: bytes
    source: Decomposed
    variables: Mapping[str, str]
    fetched: list[str]
    """The outputs of `source` that Paddle computes."""


@dataclass(frozen=True)
class _OpDesc:
    """The slots take the node's operands and results in order; a last slot takes all the rest."""

    type: str
    attrs: Mapping[str, Any] = field(default_factory=dict)
    inputs: str = "X"
    outputs: str = "Out"
    unused_outputs: str = ""


def to_paddle(graph: Graph, *, upsample_by_gathers: bool = False) -> PaddleModel:
    """The outputs of `graph` are fetched. Precisions are not written: Paddle's passes set them."""
    gathers = {"nearest_interp": _as_gathers} if upsample_by_gathers else {}
    source = decompose(graph, {**_EXPANSIONS, **gathers})
    graph = source.graph
    refuse_unsupported(
        unsupported_ops(graph, _OPS) | _unsupported_cases(graph), "the paddle engine"
    )
    # Users' names could clash with Paddle's own, or break the text of its IR dump.
    variables = {value: f"v{index:06}" for index, value in enumerate(graph.types)}
    writer = _ProgramWriter(protobuf())
    writer.declare("feed", FEED, persistable=True)
    writer.declare("fetch", FETCH, persistable=True)
    for value, name in variables.items():
        writer.declare(name, graph.types[value], persistable=value in graph.weights)
    for column, value in enumerate(graph.inputs):
        writer.append(_OpDesc("feed", {"col": column}), ["feed"], [variables[value]])
    for node in graph.nodes:
        # Paddle's NMS does not count its candidates.
        results = node.outputs[:2] if node.op == "multiclass_nms" else node.outputs
        if node.op == "batch_norm":
            # Paddle folds only a batch norm that is written as updating its statistics in place.
            results += node.inputs[3:]
        names = ([variables[value] for value in values] for values in (node.inputs, results))
        writer.append(_OPS[node.op](node, graph), *names)
    uncounted = {node.outputs[2] for node in graph.nodes_of("multiclass_nms")}
    outputs = dict.fromkeys(graph.outputs.values())
    fetched = [value for value in outputs if value in graph.producers and value not in uncounted]
    for column, value in enumerate(fetched):
        writer.append(_OpDesc("fetch", {"col": column}), [variables[value]], ["fetch"])
    # Paddle reads the parameters in the order of their names.
    weights = (value for value in variables if value in graph.weights)
    parameters = b"".join(writer.tensor(graph.weights[w], graph.types[w]) for w in weights)
    return PaddleModel(writer.program.SerializeToString(), parameters, source, variables, fetched)


class _ProgramWriter:
    def __init__(self, protobuf: Any) -> None:
        self._protobuf = protobuf
        self.program = protobuf.ProgramDesc()
        # Without a version, Paddle would upgrade each op's attributes from those of 2.0.
        self.program.version.version = 2_006_000
        self._block = self.program.blocks.add(idx=0, parent_idx=-1)

    def declare(self, name: str, kind: TensorType | int, *, persistable: bool = False) -> None:
        variable = self._block.vars.add(name=name, persistable=persistable, stop_gradient=True)
        if isinstance(kind, int):
            variable.type.type = kind
            return
        variable.type.type, variable.is_parameter = TENSOR, persistable
        tensor_of(variable).CopyFrom(self._described(kind))

    def append(self, op: _OpDesc, inputs: list[str], outputs: list[str]) -> None:
        written = self._block.ops.add(type=op.type)
        for slots, names, filled in [
            (op.inputs.split(), inputs, written.inputs),
            (op.outputs.split(), outputs, written.outputs),
        ]:
            for position, slot in enumerate(slots):
                end = None if slot == slots[-1] else position + 1
                filled.add(parameter=slot, arguments=names[position:end])
        for slot in op.unused_outputs.split():
            self.declare(f"{outputs[0]}.{slot}", TensorType((-1,)))
            written.outputs.add(parameter=slot, arguments=[f"{outputs[0]}.{slot}"])
        for name, value in op.attrs.items():
            array = np.asarray(value)
            kind, key = _ATTRIBUTE_FIELDS[array.dtype.kind, array.ndim]
            written.attrs.add(name=name, type=kind, **{key: array.tolist()})

    def tensor(self, array: Any, kind: TensorType) -> bytes:
        """Write a tensor as Paddle does: version, no sequence lengths, version, header, data."""
        header: bytes = self._described(kind).SerializeToString()
        data = np.ascontiguousarray(array, kind.array_dtype).tobytes()
        return struct.pack("<IQIi", 0, 0, 0, len(header)) + header + data

    def _described(self, kind: TensorType) -> Any:
        return self._protobuf.VarType.TensorDesc(data_type=DTYPES[kind.dtype], dims=kind.shape)


# By an attribute's numpy kind and rank: Paddle's `AttrType`, and the field that holds it.
_ATTRIBUTE_FIELDS = {
    ("i", 0): ("INT", "i"),
    ("f", 0): ("FLOAT", "f"),
    ("U", 0): ("STRING", "s"),
    ("b", 0): ("BOOLEAN", "b"),
    ("i", 1): ("INTS", "ints"),
    ("f", 1): ("FLOATS", "floats"),
}


def _unsupported_cases(graph: Graph) -> set[str]:
    found = {"bfloat16 weights" for name in graph.weights if graph.types[name].dtype == "bfloat16"}
    found |= {"bfloat16 inputs" for name in graph.inputs if graph.types[name].dtype == "bfloat16"}
    for node in graph.nodes:
        attrs = node.attrs
        if node.op == "multiclass_nms" and any(map(graph.consumers, node.outputs)):
            found.add("ops after multiclass_nms")
        if node.op == "max_pool2d" and attrs["dilation"] != (1, 1):
            found.add("max_pool2d with a dilation")
        if node.op == "conv2d_transpose" and min(attrs["crop"]) < 0:
            found.add("conv2d_transpose that extends its result")
        if node.op == "slice" and set(attrs["steps"] or ()) - {1}:
            found.add("slice with a step")
    return found


def _conv_and_bias(graph: Decomposer, node: Node) -> str | None:
    """Paddle's convolution has no bias until its passes fold one in."""
    if len(node.inputs) != 3 or node.attrs["activation"]:
        return without_epilogue(graph, node)
    x, weight, bias = node.inputs
    shape = (1, -1, 1, 1) if node.attrs["data_format"] == "NCHW" else (1, 1, 1, -1)
    y = graph.add("conv2d", x, weight, **node.attrs)
    return graph.add("add", y, graph.reshaped(bias, *shape))


def _transposed_conv_and_bias(graph: Decomposer, node: Node) -> str | None:
    if len(node.inputs) != 3:
        return None
    y = graph.add(node.op, *node.inputs[:2], **node.attrs)
    return graph.add("add", y, graph.reshaped(node.inputs[2], 1, -1, 1, 1))


def _as_gathers(graph: Decomposer, node: Node) -> str:
    (y,), layout = node.inputs, node.attrs["data_format"]
    for letter, repeats in zip("HW", node.attrs["scale"], strict=True):
        axis = layout.index(letter)
        indices = np.arange(graph.types[y].shape[axis]).repeat(repeats)
        kind = TensorType(indices.shape, "int64")
        y = graph.add(
            "gather", y, graph.new_weight(f"{node.name}.indices", indices, kind), axis=axis
        )
    return y


def _with_full_rank(graph: Decomposer, node: Node) -> str | None:
    """Paddle folds only a bias of full rank, and broadcasts any other wrongly over NHWC data."""
    shapes = [graph.types[value].shape for value in node.inputs]
    if max(map(len, shapes)) != 4 or min(map(len, shapes)) == 4:
        return None
    operands = (
        graph.reshaped(value, *(1,) * (4 - len(shape)), *shape) if len(shape) < 4 else value
        for value, shape in zip(node.inputs, shapes, strict=True)
    )
    return graph.add(node.op, *operands)


def _with_flat_indices(graph: Decomposer, node: Node) -> str | None:
    x, indices = node.inputs
    if graph.types[indices].rank == 1:
        return None
    y = graph.add("gather", x, graph.reshaped(indices, graph.types[indices].size), **node.attrs)
    return graph.add("reshape", y, shape=graph.types[node.outputs[0]].shape)


_EXPANSIONS: dict[str, Expansion] = {
    **COMMON_EXPANSIONS,
    **dict.fromkeys(("add", "subtract", "multiply", "divide"), _with_full_rank),
    "gather": _with_flat_indices,
    "conv2d": _conv_and_bias,
    "conv2d_transpose": _transposed_conv_and_bias,
    "swish": lambda graph, node: None if node.attrs["beta"] == 1 else swish_as_product(graph, node),
}


def _paddings(padding: tuple[int, ...]) -> list[int]:
    top, left, bottom, right = padding
    return [top, left] if (top, left) == (bottom, right) else [top, bottom, left, right]


def _conv2d(node: Node, graph: Graph) -> _OpDesc:
    attrs = node.attrs
    written = {
        "strides": list(attrs["stride"]),
        "paddings": _paddings(attrs["padding" if node.op == "conv2d" else "crop"]),
        "dilations": list(attrs["dilation"]),
        "groups": attrs["groups"],
        "padding_algorithm": "EXPLICIT",
        "data_format": attrs.get("data_format", "NCHW"),
    }
    if node.op == "conv2d_transpose":
        written |= dict.fromkeys(("output_padding", "output_size"), np.empty(0, int))
    return _OpDesc(node.op, written, "Input Filter", "Output")


def _pool2d(node: Node, graph: Graph) -> _OpDesc:
    attrs, is_global = node.attrs, node.op == "global_avg_pool2d"
    kernel = attrs.get("kernel", (1, 1))
    written = {
        "pooling_type": "max" if node.op == "max_pool2d" else "avg",
        "ksize": list(kernel),
        "strides": list(attrs.get("stride") or kernel),
        "paddings": _paddings(attrs.get("padding", (0, 0, 0, 0))),
        "adaptive": is_global,
        "global_pooling": False,
        "ceil_mode": attrs.get("ceil_mode", False),
        "exclusive": not attrs.get("count_include_pad", False),
        "padding_algorithm": "EXPLICIT",
        "data_format": attrs["data_format"],
    }
    return _OpDesc("pool2d", written)


def _batch_norm(node: Node, graph: Graph) -> _OpDesc:
    written = {
        "epsilon": float(node.attrs["epsilon"]),
        "momentum": 0.9,
        "is_test": True,
        "use_global_stats": True,
        "trainable_statistics": False,
        "data_layout": node.attrs["data_format"],
    }
    slots = "X Scale Bias Mean Variance", "Y MeanOut VarianceOut", "SavedMean SavedVariance"
    return _OpDesc("batch_norm", written, *slots)


def _layer_norm(node: Node, graph: Graph) -> _OpDesc:
    axis = node.attrs["axis"] % graph.types[node.inputs[0]].rank
    written = {"epsilon": float(node.attrs["epsilon"]), "begin_norm_axis": axis}
    return _OpDesc("layer_norm", written, "X Scale Bias", "Y", "Mean Variance")


def _nearest_interp(node: Node, graph: Graph) -> _OpDesc:
    layout = node.attrs["data_format"]
    _, _, height, width = image_sizes(graph.types[node.outputs[0]], layout)
    written = {"out_d": -1, "out_h": height, "out_w": width, "scale": [], "data_layout": layout}
    method = {"interp_method": "nearest", "align_corners": False, "align_mode": 1}
    return _OpDesc("nearest_interp_v2", written | method)


def _slice(node: Node, graph: Graph) -> _OpDesc:
    shape, attrs = graph.types[node.inputs[0]].shape, node.attrs
    axes = [axis % len(shape) for axis in attrs["axes"]]
    bounds = zip(axes, attrs["starts"], attrs["ends"], strict=True)
    spans = [range(shape[axis])[start:end] for axis, start, end in bounds]
    written = {
        "axes": axes,
        "starts": [span.start for span in spans],
        "ends": [span.stop for span in spans],
        "infer_flags": [1] * len(axes),
        "decrease_axis": np.empty(0, int),
    }
    return _OpDesc("slice", written, "Input")


def _clip(node: Node, graph: Graph) -> _OpDesc:
    bounds = {"min": -_FLOAT_LIMIT, "max": _FLOAT_LIMIT}
    return _OpDesc("clip", bounds | {k: float(v) for k, v in node.attrs.items() if v is not None})


def _cast(node: Node, graph: Graph) -> _OpDesc:
    source, target = (DTYPES.get(graph.types[v].dtype, 0) for v in node.inputs + node.outputs)
    return _OpDesc("cast", {"in_dtype": source, "out_dtype": target})


def _nms(node: Node, graph: Graph) -> _OpDesc:
    written = {
        "score_threshold": float(node.attrs["score_threshold"]),
        "nms_threshold": float(node.attrs["iou_threshold"]),
        "nms_top_k": node.attrs["top_k"],
        "keep_top_k": -1 if node.attrs["per_class"] else node.attrs["keep"],
        "background_label": -1,
        "normalized": True,
        "nms_eta": 1.0,
    }
    return _OpDesc("multiclass_nms3", written, "BBoxes Scores", "Out NmsRoisNum", "Index")


def _reduction(node: Node, graph: Graph) -> _OpDesc:
    written = {"dim": list(node.attrs["axes"]), "keep_dim": node.attrs["keepdims"]}
    return _OpDesc(node.op, written | {"reduce_all": False})


def _reshape(node: Node, graph: Graph) -> _OpDesc:
    """A shape of nothing but -1 is kept, since Paddle's placement tells it apart."""
    shape = list(node.attrs["shape"])
    return _OpDesc("reshape2", {"shape": shape}, unused_outputs="XShape")


def _transpose(node: Node, graph: Graph) -> _OpDesc:
    perm = node.attrs["perm"]
    return _OpDesc("transpose2", {"axis": [a % len(perm) for a in perm]}, unused_outputs="XShape")


def _axis(node: Node, graph: Graph) -> dict[str, int]:
    return {"axis": node.attrs["axis"] % max(graph.types[node.inputs[0]].rank, 1)}


def _fixed(op: _OpDesc) -> Callable[[Node, Graph], _OpDesc]:
    return lambda node, graph: op


_ARITHMETIC = {"add": "add", "subtract": "sub", "multiply": "mul", "divide": "div"}
_ARITHMETIC |= {"maximum": "max", "minimum": "min", "pow": "pow"}
_OPS: dict[str, Callable[[Node, Graph], _OpDesc]] = {
    **{
        op: _fixed(_OpDesc(op))
        for op in ("relu", "sigmoid", "tanh", "sqrt", "exp", "log", "abs", "erf")
    },
    **{
        op: _fixed(_OpDesc(f"elementwise_{to}", {"axis": -1}, "X Y"))
        for op, to in _ARITHMETIC.items()
    },
    **dict.fromkeys(("max_pool2d", "avg_pool2d", "global_avg_pool2d"), _pool2d),
    **dict.fromkeys(("reduce_sum", "reduce_mean", "reduce_max", "reduce_min"), _reduction),
    "hardswish": _fixed(_OpDesc("hard_swish", {"threshold": 6.0, "scale": 6.0, "offset": 3.0})),
    "swish": _fixed(_OpDesc("swish", {"beta": 1.0})),
    "matmul": _fixed(_OpDesc("matmul_v2", {"trans_x": False, "trans_y": False}, "X Y")),
    "hardsigmoid": lambda node, _: _OpDesc("hard_sigmoid", node.attrs),
    "gelu": lambda node, _: _OpDesc("gelu", node.attrs),
    "scale": lambda node, _: _OpDesc("scale", node.attrs),
    "leaky_relu": lambda node, _: _OpDesc("leaky_relu", {"alpha": node.attrs["slope"]}),
    "softmax": lambda node, graph: _OpDesc("softmax", _axis(node, graph)),
    "concat": lambda node, graph: _OpDesc("concat", _axis(node, graph)),
    "gather": lambda node, graph: _OpDesc("gather", _axis(node, graph), "X Index"),
    "split": lambda node, graph: _OpDesc(
        "split", {"sections": list(node.attrs["sections"]), "num": 0, **_axis(node, graph)}
    ),
    "conv2d": _conv2d,
    "conv2d_transpose": _conv2d,
    "batch_norm": _batch_norm,
    "layer_norm": _layer_norm,
    "nearest_interp": _nearest_interp,
    "reshape": _reshape,
    "transpose": _transpose,
    "slice": _slice,
    "clip": _clip,
    "cast": _cast,
    "multiclass_nms": _nms,
}
