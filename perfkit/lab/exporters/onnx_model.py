"""A placed graph as an ONNX model. A bf16 node has bfloat16 operands, and conversions are Casts."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import helper, numpy_helper

from perfkit.errors import PerfkitError
from perfkit.lab.exporters.decomposition import (
    COMMON_EXPANSIONS,
    Decomposer,
    Expansion,
    decompose,
    refuse_unsupported,
    swish_as_product,
    unsupported_ops,
    without_epilogue,
)
from perfkit.lab.ir.graph import Graph, Node
from perfkit.lab.ir.names import Names

# The first opset in which convolutions and pools take bfloat16.
OPSET, _IR_VERSION = 22, 10
_MOST_WEIGHT_BYTES = 2**31 - 2**24
_BEFORE_ALL = -(2**63)


@dataclass(frozen=True)
class OnnxModel:
    """`owners` gives, for each ONNX value, the name of the graph's node that it was written for."""

    proto: onnx.ModelProto
    owners: dict[str, str]


def to_onnx(graph: Graph, target: str = "ONNX", taken: Iterable[str] = ()) -> OnnxModel:
    """Inputs and outputs keep their names. `target` names the format or engine in a refusal.

    No other value or node gets a name that is `taken`.
    """
    source = decompose(graph, _EXPANSIONS)
    graph = source.graph
    refuse_unsupported(unsupported_ops(graph, _OPS), target)
    if sum(array.nbytes for array in graph.weights.values()) > _MOST_WEIGHT_BYTES:
        raise PerfkitError(f"{target} takes at most 2 GiB of weights; use a smaller model")
    writer, owners = _OnnxWriter(graph, taken), {}
    for node in graph.nodes:
        first = len(writer.nodes)
        writer.write(node)
        written = (value for each in writer.nodes[first:] for value in each.output)
        owners.update(dict.fromkeys(written, source.owners[node.name]))
    for name, value in graph.outputs.items():
        if producer := graph.producers.get(value):
            owners[name] = source.owners[producer.name]
    return OnnxModel(writer.finish(), owners)


def followed_by(graph: Graph, rest: onnx.ModelProto, target: str) -> onnx.ModelProto:
    """Write the graph, and then a model of the same opset that reads its inputs and outputs."""
    later, read = rest.graph, {value.name for value in rest.graph.input}
    needed = replace(graph, outputs={n: v for n, v in graph.outputs.items() if n in read}).pruned()
    taken = [name for node in later.node for name in (node.name, *node.input, *node.output)]
    model = to_onnx(needed, target, taken).proto
    model.graph.input.extend(
        v for v in later.input if v.name not in (*graph.inputs, *graph.outputs)
    )
    model.graph.ClearField("output")
    for field in ("node", "initializer", "output"):
        getattr(model.graph, field).extend(getattr(later, field))
    model.opset_import.extend(each for each in rest.opset_import if each.domain)
    model.functions.extend(rest.functions)
    return model


class _OnnxWriter:
    def __init__(self, graph: Graph, taken: Iterable[str]) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []
        self._initializers: list[onnx.TensorProto] = []
        self._names = Names([*graph.inputs, *graph.outputs, *taken])
        self._stem = ""
        self._written: dict[str, str] = {}
        for name in graph.inputs:
            self._stem = name
            self._written[name] = self._typed(name, name)

    def write(self, node: Node) -> None:
        operands = [self._value(value) for value in node.inputs]
        self._stem = node.name
        results = _OPS[node.op](self, node, *operands)
        results = [results] if isinstance(results, str) else results
        self._written.update(zip(node.outputs, results, strict=False))

    def emit(self, op: str, /, *inputs: str, **attrs: Any) -> str:
        return self.emit_several(op, 1, *inputs, **attrs)[0]

    def emit_several(self, op: str, count: int, /, *inputs: str, **attrs: Any) -> list[str]:
        outputs = [self._names.fresh(self._stem) for _ in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, outputs[0], **attrs))
        return outputs

    def constant(self, values: ArrayLike, dtype: str = "int64") -> str:
        array = np.asarray(values, "float32" if dtype == "bfloat16" else dtype)
        name = self._names.fresh(f"{self._stem}.constant")
        self._initializers.append(numpy_helper.from_array(array, name))
        return self.cast(name, dtype) if dtype == "bfloat16" else name

    def cast(self, value: str, dtype: str) -> str:
        return self.emit("Cast", value, to=_element_type(dtype))

    def dtype(self, node: Node) -> str:
        return self.graph.types[node.inputs[0]].dtype

    def indices(self, node: Node, written: str) -> str:
        is_int64 = self.graph.types[node.inputs[1]].dtype == "int64"
        return written if is_int64 else self.cast(written, "int64")

    def finish(self) -> onnx.ModelProto:
        graph = self.graph
        for name, value in graph.outputs.items():
            if (result := self._value(value)) != name:
                if name in graph.inputs:
                    raise PerfkitError(f"{name!r} names both an input and an output; rename one")
                is_bf16 = graph.types[value].dtype == "bfloat16"
                op, attrs = (
                    ("Cast", {"to": _element_type("float32")}) if is_bf16 else ("Identity", {})
                )
                self.nodes.append(helper.make_node(op, [result], [name], name, **attrs))  # type: ignore[arg-type]
        inputs = [self._declared(name, name) for name in graph.inputs]
        outputs = [self._declared(name, value) for name, value in graph.outputs.items()]
        return helper.make_model(
            helper.make_graph(self.nodes, "model", inputs, outputs, self._initializers),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="perfkit",
            producer_version=metadata.version("perfkit"),
        )

    def _value(self, value: str) -> str:
        if value not in self._written:
            self._stem = value
            kind = self.graph.types[value]
            self._written[value] = self.constant(self.graph.weights[value], kind.dtype)
        return self._written[value]

    def _typed(self, written: str, value: str) -> str:
        """Callers pass bf16 data as float32, since numpy has no bfloat16."""
        is_bf16 = self.graph.types[value].dtype == "bfloat16"
        return self.cast(written, "bfloat16") if is_bf16 else written

    def _declared(self, name: str, value: str) -> onnx.ValueInfoProto:
        kind = self.graph.types[value]
        return helper.make_tensor_value_info(name, _element_type(kind.array_dtype), kind.shape)


def _element_type(dtype: str) -> int:
    if dtype == "bfloat16":
        return onnx.TensorProto.BFLOAT16
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _in_nchw(graph: Decomposer, node: Node) -> str | None:
    """Rewrite an NHWC op in NCHW, since ONNX has channels on axis 1 only."""
    if node.attrs["data_format"] == "NCHW":
        return None
    x, *others = node.inputs
    rank = graph.types[x].rank
    x = graph.add("transpose", x, perm=(0, rank - 1, *range(1, rank - 1)))
    y = graph.add(node.op, x, *others, **{**node.attrs, "data_format": "NCHW"})
    return graph.add("transpose", y, perm=(0, *range(2, rank), 1))


def _scale(graph: Decomposer, node: Node) -> str:
    (x,), attrs = node.inputs, node.attrs
    kind = graph.types[x]
    y = x if kind.is_float else graph.add("cast", x, dtype="float64")
    steps = [("multiply", attrs["scale"], 1), ("add", attrs["bias"], 0)]
    needed = [step for step in steps if step[1] != step[2]] or steps[:1]
    for op, number, _ in needed if attrs["bias_after_scale"] else reversed(needed):
        y = graph.add(op, y, graph.constant(number, y))
    return y if kind.is_float else graph.add("cast", y, dtype=kind.dtype)


def _with_one(graph: Decomposer, op: str, x: str) -> str:
    return graph.add(op, x, graph.constant(1, x))


_IMAGE_OPS = ("batch_norm", "max_pool2d", "avg_pool2d", "global_avg_pool2d", "nearest_interp")
_EXPANSIONS: dict[str, Expansion] = {
    **COMMON_EXPANSIONS,
    **dict.fromkeys(_IMAGE_OPS, _in_nchw),
    "conv2d": lambda graph, node: without_epilogue(graph, node) or _in_nchw(graph, node),
    "swish": swish_as_product,
    "scale": _scale,
    "rsqrt": lambda graph, node: graph.add("reciprocal", graph.add("sqrt", *node.inputs)),
    "log1p": lambda graph, node: graph.add("log", _with_one(graph, "add", *node.inputs)),
    "expm1": lambda graph, node: _with_one(graph, "subtract", graph.add("exp", *node.inputs)),
}

_Write = Callable[..., str | list[str]]


def _renamed(op: str, **renames: str) -> _Write:
    """Write the same op under ONNX's name. `renames` maps its attributes' names to ours."""

    def write(writer: _OnnxWriter, node: Node, *operands: str) -> str:
        return writer.emit(op, *operands, **{to: node.attrs[own] for to, own in renames.items()})

    return write


def _with_list(op: str, attr: str) -> _Write:
    return lambda writer, node, x: writer.emit(op, x, writer.constant(node.attrs[attr]))


def _indexed(op: str, *attrs: str) -> _Write:
    def write(writer: _OnnxWriter, node: Node, x: str, indices: str, *updates: str) -> str:
        given = {name: node.attrs[name] for name in attrs}
        return writer.emit(op, x, writer.indices(node, indices), *updates, **given)

    return write


def _logical(op: str) -> _Write:
    def write(writer: _OnnxWriter, node: Node, *operands: str) -> str:
        return writer.emit(op if writer.dtype(node) == "bool" else f"Bitwise{op}", *operands)

    return write


def _reduction(op: str) -> _Write:
    def write(writer: _OnnxWriter, node: Node, x: str) -> str:
        axes = writer.constant(node.attrs["axes"])
        return writer.emit(op, x, axes, keepdims=node.attrs["keepdims"])

    return write


def _conv(writer: _OnnxWriter, node: Node, *operands: str) -> str:
    attrs = node.attrs
    shared = {"strides": attrs["stride"], "dilations": attrs["dilation"], "group": attrs["groups"]}
    if node.op != "conv2d_transpose":
        pads = attrs["padding"] * (2 if node.op == "conv3d" else 1)
        return writer.emit("Conv", *operands, pads=pads, **shared)
    x, weight, *bias = operands
    crop = [max(side, 0) for side in attrs["crop"]]
    if min(attrs["crop"]) >= 0:
        return writer.emit("ConvTranspose", *operands, pads=crop, **shared)
    top, left, bottom, right = (max(-side, 0) for side in attrs["crop"])
    y = writer.emit("ConvTranspose", x, weight, pads=crop, **shared)
    y = writer.emit("Pad", y, writer.constant([0, 0, top, left, 0, 0, bottom, right]))
    if bias:
        y = writer.emit("Add", y, writer.emit("Reshape", *bias, writer.constant([-1, 1, 1])))
    return y


def _pool(writer: _OnnxWriter, node: Node, x: str) -> str:
    attrs = node.attrs
    shared = {
        "kernel_shape": attrs["kernel"],
        "strides": attrs["stride"] or attrs["kernel"],
        "pads": attrs["padding"],
        "ceil_mode": attrs["ceil_mode"],
    }
    if node.op == "max_pool2d":
        return writer.emit("MaxPool", x, dilations=attrs["dilation"], **shared)
    return writer.emit("AveragePool", x, count_include_pad=attrs["count_include_pad"], **shared)


def _resize(writer: _OnnxWriter, node: Node, x: str) -> str:
    if node.op == "nearest_interp":
        how = {"mode": "nearest", "nearest_mode": "floor"}
        coordinates = "asymmetric"
    else:
        how = {"mode": "linear"}
        coordinates = "align_corners" if node.attrs["align_corners"] else "half_pixel"
    sizes = writer.constant(writer.graph.types[node.outputs[0]].shape)
    return writer.emit(
        "Resize", x, "", "", sizes, coordinate_transformation_mode=coordinates, **how
    )


def _normalization(writer: _OnnxWriter, node: Node, x: str, *given: str) -> str:
    shape, attrs = writer.graph.types[node.inputs[0]].shape, node.attrs
    covered = shape[attrs["axis"] :] if node.op == "layer_norm" else shape[1:2]
    neutral = [np.ones(covered), np.zeros(covered)][len(given) :]
    operands = [x, *given, *(writer.constant(each, writer.dtype(node)) for each in neutral)]
    epsilon = float(attrs["epsilon"])
    if node.op == "layer_norm":
        return writer.emit("LayerNormalization", *operands, axis=attrs["axis"], epsilon=epsilon)
    return writer.emit("GroupNormalization", *operands, num_groups=attrs["groups"], epsilon=epsilon)


def _clip(writer: _OnnxWriter, node: Node, x: str) -> str:
    kind = writer.graph.types[node.inputs[0]]
    limits = (np.finfo if kind.is_float else np.iinfo)(kind.array_dtype)

    def bound(value: float | None) -> str:
        if value is None:
            return ""
        return writer.constant(min(max(value, float(limits.min)), float(limits.max)), kind.dtype)

    return writer.emit("Clip", x, bound(node.attrs["min"]), bound(node.attrs["max"]))


def _slice(writer: _OnnxWriter, node: Node, x: str) -> str:
    attrs, shape = node.attrs, writer.graph.types[node.inputs[0]].shape
    steps = attrs["steps"] or (1,) * len(attrs["axes"])
    bounds = zip(attrs["axes"], attrs["starts"], attrs["ends"], steps, strict=True)
    spans = [
        range(shape[axis])[start:end:step] or range(0, 0, step) for axis, start, end, step in bounds
    ]
    ends = [span.stop if span.stop >= 0 else _BEFORE_ALL for span in spans]
    lists = [span.start for span in spans], ends, attrs["axes"], steps
    return writer.emit("Slice", x, *map(writer.constant, lists))


def _reshape(writer: _OnnxWriter, node: Node, x: str) -> str:
    shape = writer.constant(writer.graph.types[node.outputs[0]].shape)
    return writer.emit("Reshape", x, shape, allowzero=1)


def _transpose(writer: _OnnxWriter, node: Node, x: str) -> str:
    perm = [axis % len(node.attrs["perm"]) for axis in node.attrs["perm"]]
    return writer.emit("Transpose", x, perm=perm) if perm else x


def _split(writer: _OnnxWriter, node: Node, x: str) -> list[str]:
    sections = writer.constant(node.attrs["sections"])
    return writer.emit_several("Split", len(node.outputs), x, sections, axis=node.attrs["axis"])


def _pad(writer: _OnnxWriter, node: Node, x: str) -> str:
    amounts = writer.constant(node.attrs["before"] + node.attrs["after"])
    return writer.emit("Pad", x, amounts, writer.constant(node.attrs["value"], writer.dtype(node)))


def _topk(writer: _OnnxWriter, node: Node, x: str) -> list[str]:
    attrs = {name: node.attrs[name] for name in ("axis", "largest")}
    return writer.emit_several("TopK", 2, x, writer.constant([node.attrs["k"]]), **attrs)


def _grid_sample(writer: _OnnxWriter, node: Node, *operands: str) -> str:
    mode = node.attrs["mode"].removeprefix("bi")
    return writer.emit("GridSample", *operands, **{**node.attrs, "mode": mode})


def _remainder(writer: _OnnxWriter, node: Node, x: str, y: str) -> str:
    """ONNX's Mod gives floats only the sign of x."""
    if not writer.graph.types[node.inputs[0]].is_float:
        return writer.emit("Mod", x, y)
    whole = writer.emit("Floor", writer.emit("Div", x, y))
    return writer.emit("Sub", x, writer.emit("Mul", whole, y))


def _nms(writer: _OnnxWriter, node: Node, boxes: str, scores: str) -> list[str]:
    batch = writer.graph.types[node.inputs[0]].shape[0]
    images = []
    for image in range(batch):
        bounds = writer.constant([image]), writer.constant([image + 1])
        own = [writer.emit("Slice", x, *bounds) if batch > 1 else x for x in (boxes, scores)]
        images.append(_nms_of_one_image(writer, node, *own))
    results = [writer.emit("Concat", *parts, axis=0) for parts in zip(*images, strict=True)]
    if writer.graph.is_output(node.outputs[2]) or writer.graph.consumers(node.outputs[2]):
        threshold = writer.constant(node.attrs["score_threshold"], "float32")
        passing = writer.cast(writer.emit("Greater", scores, threshold), "int64")
        results.append(writer.emit("ReduceSum", passing, writer.constant([1, 2]), keepdims=0))
    return results


def _nms_of_one_image(writer: _OnnxWriter, node: Node, boxes: str, scores: str) -> tuple[str, str]:
    """ONNX's NMS lists each class's survivors. The best of those become rows of a fixed number."""
    emit, constant, attrs = writer.emit, writer.constant, node.attrs
    keep, points = attrs["keep"], writer.graph.types[node.inputs[0]].shape[1]
    limits = (constant([attrs[name]], "float32") for name in ("iou_threshold", "score_threshold"))
    most = attrs["per_class"] or keep
    picked = emit("NonMaxSuppression", boxes, scores, constant([most]), *limits)
    label, point = (emit("Gather", picked, constant(column), axis=1) for column in (1, 2))
    first, second, lowest = constant([0]), constant([1]), constant(-np.inf, "float32")
    score = emit("GatherND", scores, picked)
    column = emit("Unsqueeze", score, second)
    if points > attrs["top_k"]:
        # A box is suppressed only by better ones, so the limit on a class's rank can come last.
        rivals = emit("Gather", emit("Squeeze", scores, first), label)
        better = writer.cast(emit("Greater", rivals, column), "float32")
        rank = emit("ReduceSum", better, second, keepdims=0)
        score = emit(
            "Where", emit("Less", rank, constant(attrs["top_k"], "float32")), score, lowest
        )
    corners = emit("Gather", emit("Squeeze", boxes, first), point)
    rows = emit(
        "Concat", emit("Unsqueeze", writer.cast(label, "float32"), second), column, corners, axis=1
    )
    rows = emit("Concat", rows, constant(np.zeros((keep, 6)), "float32"), axis=0)
    score = emit("Concat", score, constant(np.full(keep, -np.inf), "float32"), axis=0)
    best, order = writer.emit_several("TopK", 2, score, constant([keep]))
    is_real = emit("Greater", best, lowest)
    padding = constant(-1, "float32")
    rows = emit("Where", emit("Unsqueeze", is_real, second), emit("Gather", rows, order), padding)
    count = emit("ReduceSum", writer.cast(is_real, "int64"), first)
    return emit("Reshape", rows, constant([1, keep, 6])), count


_CAPITALIZED = """
    add relu sigmoid tanh sqrt abs neg sign erf log reciprocal exp sin cos tan sinh cosh asin acos
    atan asinh acosh atanh floor ceil round softplus mish pow equal less greater where
""".split()  # noqa: SIM905
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min", "prod": "Prod"}
_OPS: dict[str, _Write] = {
    **{op: _renamed(op.capitalize()) for op in _CAPITALIZED},
    **{op: _logical(op.capitalize()) for op in ("not", "and", "or", "xor")},
    **{f"reduce_{op}": _reduction(f"Reduce{name}") for op, name in _REDUCTIONS.items()},
    **dict.fromkeys(("conv2d", "conv3d", "conv2d_transpose"), _conv),
    **dict.fromkeys(("max_pool2d", "avg_pool2d"), _pool),
    **dict.fromkeys(("nearest_interp", "bilinear_interp"), _resize),
    **dict.fromkeys(("layer_norm", "group_norm"), _normalization),
    **dict.fromkeys(
        ("cast", "quantize", "dequantize"),
        lambda writer, node, x: writer.cast(x, writer.graph.types[node.outputs[0]].dtype),
    ),
    "subtract": _renamed("Sub"),
    "multiply": _renamed("Mul"),
    "divide": _renamed("Div"),
    "maximum": _renamed("Max"),
    "minimum": _renamed("Min"),
    "less_equal": _renamed("LessOrEqual"),
    "greater_equal": _renamed("GreaterOrEqual"),
    "matmul": _renamed("MatMul"),
    "prelu": _renamed("PRelu"),
    "hardswish": _renamed("HardSwish"),
    "global_avg_pool2d": _renamed("GlobalAveragePool"),
    "hardsigmoid": _renamed("HardSigmoid", alpha="slope", beta="offset"),
    "leaky_relu": _renamed("LeakyRelu", alpha="slope"),
    "elu": _renamed("Elu", alpha="alpha"),
    "softmax": _renamed("Softmax", axis="axis"),
    "log_softmax": _renamed("LogSoftmax", axis="axis"),
    "concat": _renamed("Concat", axis="axis"),
    "einsum": _renamed("Einsum", equation="equation"),
    "batch_norm": _renamed("BatchNormalization", epsilon="epsilon"),
    "argmax": _renamed("ArgMax", axis="axis", keepdims="keepdims"),
    "argmin": _renamed("ArgMin", axis="axis", keepdims="keepdims"),
    "reduce_logsumexp": _reduction("ReduceLogSumExp"),
    "expand": _with_list("Expand", "shape"),
    "tile": _with_list("Tile", "repeats"),
    "cumsum": _with_list("CumSum", "axis"),
    "gather": _indexed("Gather", "axis"),
    "gather_elements": _indexed("GatherElements", "axis"),
    "gather_nd": _indexed("GatherND", "batch_dims"),
    "scatter_elements": _indexed("ScatterElements", "axis", "reduction"),
    "scatter_nd": _indexed("ScatterND", "reduction"),
    "gelu": lambda writer, node, x: writer.emit(
        "Gelu", x, approximate="tanh" if node.attrs["approximate"] else "none"
    ),
    "fmod": lambda writer, node, x, y: writer.emit("Mod", x, y, fmod=1),
    # A format has no memory layout to change.
    "reorder": lambda writer, node, x: x,
    "remainder": _remainder,
    "clip": _clip,
    "slice": _slice,
    "reshape": _reshape,
    "transpose": _transpose,
    "split": _split,
    "pad": _pad,
    "topk": _topk,
    "grid_sample": _grid_sample,
    "multiclass_nms": _nms,
}
